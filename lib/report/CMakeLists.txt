qopt_add_library(QoptReport
  Advice.cpp
  HtmlReport.cpp
  Peaks.cpp
  Profile.cpp
  Report.cpp
  SearchPlot.cpp
  Summary.cpp
)
target_link_libraries(QoptReport PUBLIC QoptFinetune)
