# A library links only to those above it.
add_subdirectory(Layout)
add_subdirectory(Target)
add_subdirectory(Dialect/Lanes)
add_subdirectory(Schedule)
add_subdirectory(Math)
add_subdirectory(Driver)
