ds4_add_unit_test(gateway SOURCES MemoryLedgerTest.cpp ParkedSnapshotsTest.cpp LIBRARIES ds4-gateway)
