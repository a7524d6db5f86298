#include "CommandLine.h"

int main(int argc, char **argv) { return pleat::runCommandLine(argc, argv); }
