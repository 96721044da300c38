// `record`, `leaves` and `map`.
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "interpreter/frontend/sema/elaborator.h"

namespace spmdrun {

using syntax::Expr;

// The part of one of `map`'s trees that has been reached, and its name.
struct Subtree {
  const Object* value;
  std::string name;
  Span span;
};

namespace {

[[noreturn]] void refuse_other_structure(const Subtree& first, const Subtree& other) {
  refuse(ErrorCode::kBadArgument, other.span,
         fmt::format("map needs lists or records of the same structure, but {} is {}, and {} is {}", first.name,
                     first.value->description(), other.name, other.value->description()),
         "give them the same entries and fields; to give a whole list to each call, pass it by keyword");
}

bool has_one_placement(const Argument& tree) {
  const std::vector<ValueRef> terms = tree.value.terms();
  return std::ranges::all_of(terms, [&](const ValueRef& term) {
    return &term == terms.data() ||
           (!term.is_number() && !terms[0].is_number() && term.layout().placements == terms[0].layout().placements);
  });
}

bool calls_communication(const Edit& edit) {
  const Operation* operation = find_operation(std::string_view(edit.text).substr(0, edit.text.find('(')));
  return operation != nullptr && !operation->is_maths;
}

}  // namespace

// One call of `map`.
class Elaborator::Mapping {
 public:
  Mapping(Elaborator& elaborator, const Expr& call) : elaborator_(elaborator), call_(call) {
    const auto is_positional = [](const Expr& item) { return item.keyword.text.empty(); };
    const auto positional = std::ranges::count_if(call.items, is_positional);
    if (positional < 2 || (call.items[0].kind != Expr::kName && call.items[0].kind != Expr::kText)) {
      refuse(ErrorCode::kBadArgument, positional < 2 ? call.span : call.items[0].span,
             "map takes the name of a function or an operation, and then at least one list or record",
             "the signature is map(f, tree, ..., option=value); an operator goes in quotes, as in map(\"+\", a, b)");
    }
    trees_ = positional - 1;
    const Expr& callee = call.items[0];
    const std::span<const Expr> items = std::span(call.items).subspan(1);
    function_ = elaborator.find_function(callee);
    if (function_ != nullptr) {
      written_ = elaborator.evaluate_arguments(*function_, items, call.span);
      return;
    }
    if (is_among(callee.text, {"map", "record", "leaves", "recompute", "rank", "size", "[]"})) {
      refuse(ErrorCode::kBadArgument, callee.span, fmt::format("map cannot call {} itself", callee.text),
             "call it in a function under `functions`, and give that to map");
    }
    operation_ = find_operation(callee.text == "-" && trees_ == 1 ? "negate" : callee.text);
    if (operation_ == nullptr) elaborator.refuse_callee(callee);
    written_ = elaborator.evaluate_arguments(*operation_, items);
  }

  Object run() {
    std::vector<Subtree> roots;
    roots.reserve(trees_);
    for (const Argument& tree : std::span(written_).first(trees_))
      roots.push_back({&tree.value, std::string(elaborator_.setup_.sources.text(tree.span)), tree.span});
    const Object structure = pair_up(roots, 0);
    for (const LeafCall& leaf : leaves_) call_on(leaf.parts, leaf.name);
    const size_t count = results_.empty() ? results_of(function_) : results_in(results_[0]);
    std::vector<Object> trees;
    for (size_t k = 0; k < count; ++k) {
      size_t next = 0;
      trees.push_back(filled(structure, [&] { return count == 1 ? results_[next++] : results_[next++].items()[k]; }));
    }
    Object result = count == 1 ? trees[0] : Object::list(std::move(trees));
    return result.is_tree() ? elaborator_.checked_tree(std::move(result), call_.span) : result;
  }

 private:
  struct LeafCall {
    std::vector<Subtree> parts;
    std::string name;
  };

  // Lists the corresponding leaves, and returns the structure with nothing at its leaves. `namer` is the tree that
  // gives a leaf its name: the one that reaches deepest.
  Object pair_up(const std::vector<Subtree>& parts, size_t namer) {
    const auto first = std::ranges::find_if(parts, [](const Subtree& part) { return part.value->is_tree(); });
    if (first == parts.end()) {
      leaves_.push_back({parts, parts[namer].name});
      return {};
    }
    const Object& tree = *first->value;
    for (const Subtree& other : parts) {
      if (!other.value->is_tree()) continue;
      const auto has_field = [&](const std::string& field) { return other.value->field(field) != nullptr; };
      if (other.value->kind() != tree.kind() || other.value->items().size() != tree.items().size() ||
          (other.value->fields() != tree.fields() && !std::ranges::all_of(tree.fields(), has_field)))
        refuse_other_structure(*first, other);
    }
    std::vector<Object> items;
    for (size_t i = 0; i < tree.items().size(); ++i) {
      std::vector<Subtree> inner = parts;
      for (Subtree& part : inner) {
        if (!part.value->is_tree()) continue;
        const bool is_in_order = tree.kind() == Object::kList || part.value->fields()[i] == tree.fields()[i];
        part.value = is_in_order ? &part.value->items()[i] : part.value->field(tree.fields()[i]);
        part.name += tree.path_of(i);
      }
      items.push_back(pair_up(inner, first - parts.begin()));
    }
    return tree.with_items(std::move(items));
  }

  void call_on(const std::vector<Subtree>& leaves, const std::string& name) {
    std::vector<Argument> given = written_;
    for (size_t i = 0; i < leaves.size(); ++i)
      given[i] = {*leaves[i].value, given[i].span, given[i].keyword, {}, {}, {leaves[i].name}};
    const CallFrame frame{.site = call_.site, .span = call_.span, .iteration = std::ssize(results_), .leaf = name};
    try {
      if (function_ != nullptr) {
        results_.push_back(elaborator_.call_function(*function_, frame, given, written_));
      } else {
        const PositionGuard guard(elaborator_, call_.span);
        elaborator_.enter_frame(frame);
        results_.push_back(elaborator_.apply(*operation_, call_, std::move(given)));
      }
    } catch (Refusal& refusal) {
      for (Diagnostic& error : refusal.diagnostics) add_leaf(error, name);
      throw;
    }
    if (results_in(results_.back()) == results_in(results_[0])) return;
    refuse(ErrorCode::kResultCount, call_.span,
           fmt::format("{} gives {} for {}, but {} for the first leaf", call_.items[0].text,
                       results_.back().description(), name, results_[0].description()),
           "when the function returns a list, map collects each entry into a separate result; to keep the list whole, "
           "return it in a record");
  }

  // An operation's remedy edits the text of a whole tree, which is right only if it communicates, and all leaves need
  // it.
  void add_leaf(Diagnostic& error, const std::string& name) const {
    if (error.message.find(name) == std::string::npos) error.message += fmt::format(" (at the leaf {})", name);
    if (function_ != nullptr) return;
    for (const Argument& tree : std::span(written_).first(trees_)) {
      const auto misfit = std::ranges::find_if(error.fix, [&](const Edit& edit) {
        return tree.value.is_tree() && edit.span.contains(tree.span) &&
               (!calls_communication(edit) || !has_one_placement(tree));
      });
      if (misfit == error.fix.end()) continue;
      const std::string_view whole = elaborator_.setup_.sources.text(tree.span);
      std::string remedy = misfit->text;
      if (const size_t at = remedy.find(whole, remedy.find('(')); at != std::string::npos) {
        error.help =
            fmt::format("write {} for each leaf that needs it, in an earlier step or in a function that map calls",
                        remedy.replace(at, whole.size(), "leaf"));
      } else {
        error.help = "apply it only to the leaves that need it, by name or in a function that map calls";
      }
      error.fix.clear();
    }
  }

  // A list is several results, except where an operation's one result is a list.
  size_t results_in(const Object& result) const {
    if (operation_ != nullptr && is_among(operation_->name, {"shape", "partial_axes"})) return 1;
    return result.kind() == Object::kList ? std::max<size_t>(1, result.items().size()) : 1;
  }

  // For trees without leaves: as many as the function's `return` has.
  size_t results_of(const syntax::Function* function) {
    for (std::set<const syntax::Function*> seen; function != nullptr && seen.insert(function).second;) {
      const syntax::Step* last = &function->body.back();
      while (!last->body.empty()) last = &last->body.back();
      if (last->values.size() != 1 || last->values[0].kind != Expr::kCall)
        return std::max<size_t>(1, last->values.size());
      function = elaborator_.find_function(last->values[0]);
    }
    return 1;
  }

  static Object filled(const Object& structure, const std::function<Object()>& next) {
    if (!structure.is_tree()) return next();
    std::vector<Object> items;
    items.reserve(structure.items().size());
    for (const Object& item : structure.items()) items.push_back(filled(item, next));
    return structure.with_items(std::move(items));
  }

  Elaborator& elaborator_;
  const Expr& call_;
  const syntax::Function* function_ = nullptr;  // or else an operation
  const Operation* operation_ = nullptr;
  std::vector<Argument> written_;  // the trees, and then what every call gets
  size_t trees_ = 0;
  std::vector<LeafCall> leaves_;
  std::vector<Object> results_;  // one for each leaf
};

std::optional<Object> Elaborator::evaluate_tree_call(const Expr& call) {
  if (call.text == "map") return Mapping(*this, call).run();
  std::vector<Object> items;
  if (call.text == "leaves") {
    if (call.items.size() != 1 || !call.items[0].keyword.text.empty())
      refuse(ErrorCode::kBadArgument, call.span, "leaves takes one list or record",
             "for several, write leaves([a, b])");
    evaluate(call.items[0]).for_each_leaf("", [&](const std::string& /*path*/, const Object& leaf) {
      items.push_back(leaf);
    });
    return checked_tree(Object::list(std::move(items)), call.span);
  }
  if (call.text != "record") return std::nullopt;
  std::vector<std::string> fields;
  for (const Expr& item : call.items) {
    if (item.keyword.text.empty())
      refuse(ErrorCode::kBadArgument, item.span, "each field of a record needs a name",
             "write it as in record(up=a, down=b)");
    fields.push_back(item.keyword.text);
    items.push_back(evaluate_argument(item));
  }
  return checked_tree(Object::record(std::move(fields), std::move(items)), call.span);
}

}  // namespace spmdrun
