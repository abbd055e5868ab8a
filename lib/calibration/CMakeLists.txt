qopt_add_library(QoptCalibration Table.cpp)
target_link_libraries(QoptCalibration PUBLIC QoptQnn)

add_library(QoptStatistics STATIC ChannelMeter.cpp MinMax.cpp)
