add_library(ds4-serve STATIC Job.cpp JobQueue.cpp Odds.cpp Scheduler.cpp)
target_link_libraries(ds4-serve PUBLIC ds4-cache ds4-draft)
