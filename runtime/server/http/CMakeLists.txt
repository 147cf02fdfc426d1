add_library(ds4-http STATIC Connection.cpp Exchange.cpp HttpServer.cpp PacedSocket.cpp Relay.cpp)
target_link_libraries(ds4-http PUBLIC ds4-support PRIVATE Boost::headers)
