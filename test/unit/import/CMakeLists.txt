ds4_add_unit_test(import
  SOURCES GgufTest.cpp HubTest.cpp HuggingFaceTest.cpp MockServer.cpp
  LIBRARIES ds4-import)
