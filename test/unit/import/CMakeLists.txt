ds4_add_unit_test(import
  SOURCES GgufTest.cpp HubTest.cpp HuggingFaceTest.cpp MockServer.cpp QuantizationsTest.cpp
          VocabularyTest.cpp
  LIBRARIES ds4-import ds4-text)
