ds4_add_unit_test(support SOURCES SupportTest.cpp LIBRARIES ds4-support)
