#ifndef PLEAT_TOOLS_COMMANDLINE_H
#define PLEAT_TOOLS_COMMANDLINE_H

namespace pleat {

/// All that `pleat` does. Gives its exit status.
int runCommandLine(int argc, char **argv);

} // namespace pleat

#endif // PLEAT_TOOLS_COMMANDLINE_H
