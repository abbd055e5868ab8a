qopt_add_library(QoptCalibration Json.cpp Observers.cpp Renaming.cpp Table.cpp Version1.cpp)
target_link_libraries(QoptCalibration PUBLIC QoptQnn QoptStatistics)

add_library(QoptStatistics STATIC
  ChannelMeter.cpp Distribution.cpp Headroom.cpp Histogram.cpp Methods.cpp MinMax.cpp)
