#include "Runtime/Profile.h"

#include "Runtime/Bench.h"
#include "Runtime/Probes.h"

using namespace llvm;

namespace pleat {

Expected<Profile> ProfiledKernel::measure(double seconds, bool takesBest) {
  Probes probes(groups.size());
  Profile latest;
  std::vector<Profile> samples;
  int64_t calls = 0;
  auto call = [&](int64_t batch) {
    Expected<double> taken = kernel->time(batch);
    if (!taken)
      return taken;
    std::optional<Profile> own = kernel->takeProfile(groups.size(), batch, *taken);
    latest = own ? std::move(*own) : probes.take(batch, *taken);
    return taken;
  };
  auto keep = [&](int64_t batch, double) {
    calls += batch;
    samples.push_back(std::move(latest));
  };
  if (Error error = sampleCalls(call, seconds, keep))
    return error;

  auto summarize = [&](auto figure) {
    std::vector<double> figures;
    transform(samples, std::back_inserter(figures), figure);
    return takesBest ? std::ranges::min(figures) : medianOf(std::move(figures));
  };
  auto inside = [](const Profile &profile) {
    return sum_of(map_range(profile.groups, [](auto &group) { return group.seconds; }), 0.0);
  };
  Profile profile{.clockSeconds = summarize([](auto &each) { return each.clockSeconds; }),
                  .calls = calls,
                  .threads = kernel->countThreads(threads)};
  for (size_t number = 0; number < groups.size(); ++number) {
    auto of = [&](auto GroupProfile::*figure) {
      return summarize(
          [&](auto &each) { return static_cast<double>(each.groups[number].*figure); });
    };
    profile.groups.push_back({groups[number], of(&GroupProfile::calls), of(&GroupProfile::seconds),
                              of(&GroupProfile::operations), of(&GroupProfile::bytes),
                              of(&GroupProfile::isRough) > 0});
  }
  // So that the parts add up to the whole.
  profile.seconds =
      inside(profile) +
      std::max(summarize([&](auto &each) { return each.seconds - inside(each); }), 0.0);
  profile.bestSeconds = profile.seconds;
  for (const Profile &sample : samples)
    profile.bestSeconds = std::min(profile.bestSeconds, std::max(sample.seconds, inside(sample)));
  return profile;
}

static Request withProfile(Request request) {
  request.compiler.codegen.profile = true;
  request.format = Format::Jit;
  return request;
}

Profiler::Profiler(const Request &given) : request(withProfile(given)), session(request) {}

Error Profiler::load() {
  if (Error error = checkHasClock(request))
    return error;
  if (Error error = session.loadEntry().moveInto(entry))
    return error;
  program = session.compiler.program().clone();
  return argumentsToTime(request, entry, *program).moveInto(arguments);
}

Expected<ProfiledKernel> Profiler::compile(std::shared_ptr<PlanBook> plans) {
  CodegenOptions &options = session.compiler.codegen();
  ProfiledKernel made{.threads = options.threads};
  options.plans = std::move(plans);
  options.onGroup = [&](const GroupReport &report) {
    made.groups.push_back(report);
    if (request.compiler.codegen.onGroup)
      request.compiler.codegen.onGroup(report);
  };
  session.compiler.restart(program->clone());
  Expected<Artifact> artifact = session.compileToRun();
  options.onGroup = request.compiler.codegen.onGroup;
  if (!artifact)
    return artifact.takeError();
  Expected<std::vector<Array>> copies = copyArrays(arguments);
  if (!copies)
    return copies.takeError();
  if (Error error = session.loadKernel(entry, *artifact, std::move(*copies)).moveInto(made.kernel))
    return error;
  if (Error error = made.kernel->rememberStates(entry))
    return error;
  if (Error error = made.kernel->call())
    return error;
  return made;
}

} // namespace pleat
