slicerMacroBuildScriptedModule(
  NAME LungCancerSeg
  SCRIPTS LungCancerSeg.py
  RESOURCES Resources/Icons/LungCancerSeg.png
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT LungCancerSeg.py)
endif()
