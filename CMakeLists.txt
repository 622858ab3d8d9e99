cmake_minimum_required(VERSION 3.20...3.28)

project(LungCancerSeg)

# PLACEHOLDERS: the project has no public address yet. See docs/install.md before publishing.
set(EXTENSION_HOMEPAGE "https://placeholder.invalid/SlicerLungCancerSeg")
set(EXTENSION_ICONURL "https://placeholder.invalid/SlicerLungCancerSeg/LungCancerSeg/Resources/Icons/LungCancerSeg.png")
set(EXTENSION_SCREENSHOTURLS "https://placeholder.invalid/SlicerLungCancerSeg/docs/images/panel.png")

set(EXTENSION_CONTRIBUTORS "The LungCancerSeg contributors")
set(EXTENSION_DESCRIPTION "Finds lung tumours on a chest CT, on your own GPU or CPU, for you to accept, correct or reject, and exports them as RTSTRUCT. Research use only.")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(LungCancerSeg)

# Called from here, not from the module's folder: the macro accepts paths that start with "../" and installs none.
file(GLOB_RECURSE library RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS LungCancerSegLib/*.py)
file(GLOB_RECURSE resources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS Resources/*)
slicerMacroBuildScriptedModule(NAME LungCancerSegLib SCRIPTS ${library} RESOURCES ${resources})

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
