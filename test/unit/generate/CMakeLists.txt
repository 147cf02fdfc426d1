ds4_add_unit_test(draft SOURCES DraftLengthTest.cpp NgramDrafterTest.cpp LIBRARIES ds4-draft)

ds4_add_unit_test(scheduler SOURCES PrefixCacheTest.cpp SchedulerTest.cpp SchedulerWaitsTest.cpp
                  LIBRARIES ds4-scheduler ds4-toy-engine)
ds4_add_unit_test(rounding SOURCES SameRoundingTest.cpp
                  LIBRARIES ds4 ds4-generator ds4-scheduler ds4-toy-engine)
