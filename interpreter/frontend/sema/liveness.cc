#include "interpreter/frontend/sema/liveness.h"

#include <utility>

namespace spmdrun {
namespace {

void add_names_read(const syntax::Expr& expr, Liveness::Names& names) {
  if (expr.kind == syntax::Expr::kName) names.insert(expr.text);
  for (const syntax::Expr& item : expr.items) add_names_read(item, names);
}

}  // namespace

const Liveness::Names& Liveness::after(const syntax::Step& branch, const std::vector<syntax::Step>& body) {
  if (!analysed_.insert(&body).second) return after_branches_.at(&branch);
  Names live;
  if (&body == &program_.steps || &body == &program_.reference) {
    const auto add = [&](const syntax::Word& name) { live.insert(name.text.substr(0, name.text.find_first_of("[."))); };
    for (const syntax::Word& name : program_.outputs) add(name);
    for (const syntax::Expectation& expectation : program_.expect) {
      add(expectation.name);
      if (expectation.equals) add_names_read(*expectation.equals, live);
    }
  }
  go_back(body, live);
  return after_branches_.at(&branch);
}

const Liveness::Names& Liveness::read_by_iteration(const syntax::Step& loop) {
  if (const auto known = read_by_iterations_.find(&loop); known != read_by_iterations_.end()) return known->second;
  Names names;
  go_back(loop.body, names);
  for (const syntax::Word& index : loop.names) names.erase(index.text);
  return read_by_iterations_[&loop] = std::move(names);
}

void Liveness::go_back(const std::vector<syntax::Step>& steps, Names& live) {
  for (size_t i = steps.size(); i-- > 0;) {
    const syntax::Step& step = steps[i];
    if (step.kind == syntax::Step::kRepeat) {
      live.merge(Names(read_by_iteration(step)));
      Names at_end = live;
      go_back(step.body, at_end);
    } else if (step.kind == syntax::Step::kIf) {
      Names otherwise = after_branches_[&step] = live;
      go_back(step.body, live);
      go_back(step.otherwise, otherwise);
      live.merge(otherwise);
    } else {
      go_back(step.body, live);
      for (const syntax::Word& name : step.names) live.erase(name.text);
    }
    for (const syntax::Expr& value : step.values) add_names_read(value, live);
  }
}

}  // namespace spmdrun
