# A library links only to those above it.
add_subdirectory(Target)
add_subdirectory(Schedule)
add_subdirectory(Driver)
