#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// Marks a number that is size(..) or its reciprocal, or that has one as a factor.
struct SizeFactor {
  AxisSet axes = 0;  // none if it is not such a number
  Span param;        // the name of the param that it came through, if any
};

// What an expression gives.
class Object {
 public:
  enum Kind : uint8_t {
    kTerm,    // a number or a tensor
    kList,    // also several results
    kRecord,  // items that have names
    kWord,    // an option or a quoted text; `topk(0.1)` has items too
    kHandle,  // of a call with async=true. Its one item is arranged as the call's results are
    kByRank,  // what a name is where ranks have bound it to things that make no one value, or some have not bound it
    kBroken,  // bound by a step that was refused
  };

  Object() = default;
  Object(ValueRef term) : kind_(kTerm), term_(std::move(term)) {}  // NOLINT(google-explicit-constructor)
  static Object list(std::vector<Object> items) { return {kList, {.items = std::move(items)}}; }
  static Object record(std::vector<std::string> fields, std::vector<Object> items) {
    return {kRecord, {.items = std::move(items), .fields = std::move(fields)}};
  }
  static Object word(std::string text, std::vector<Object> items = {}) {
    return {kWord, {std::move(text), std::move(items)}};
  }
  static Object handle(int id, Object arrangement);
  // The sets are disjoint, and each has an item.
  static Object by_rank(std::vector<RankSet> ranks, std::vector<Object> items);

  Kind kind() const { return kind_; }
  bool is_number() const { return kind_ == kTerm && term_.is_number(); }
  bool is_tensor() const { return kind_ == kTerm && !term_.is_number(); }
  // A list or a record. Everything else is a leaf.
  bool is_tree() const { return kind_ == kList || kind_ == kRecord; }
  const ValueRef& term() const { return term_; }
  const std::string& text() const { return compound_->text; }
  const std::vector<Object>& items() const { return compound_->items; }
  int handle() const { return compound_->handle; }
  // Of a kByRank: the ranks that have each item.
  const std::vector<RankSet>& ranks() const { return compound_->ranks; }
  bool has_handles() const { return compound_ && compound_->has_handles; }
  // Whether they differ at most in their items. Neither is a term or broken.
  bool has_form_of(const Object& other) const;
  // Of a record: the name of each item.
  const std::vector<std::string>& fields() const { return compound_->fields; }
  // Of a record: the item with that name, or null.
  const Object* field(std::string_view name) const;
  // How an item of a tree is written after the tree's name: "[3]" or ".up".
  std::string path_of(size_t item) const;
  // The same form around other items.
  Object with_items(std::vector<Object> items) const;
  const SizeFactor& size_factor() const { return size_factor_; }
  Object with_size_factor(SizeFactor factor) const;
  // How many objects it is made of, and how deeply they nest.
  size_t weight() const { return compound_ ? compound_->weight : 1; }
  int depth() const { return compound_ ? compound_->depth : 0; }

  // "a list", for messages.
  std::string description() const;
  // The numbers and tensors in it, in order.
  std::vector<ValueRef> terms() const;
  // Visits each leaf in order, with its whole name: "layers[3].up" if this object is called "layers".
  void for_each_leaf(const std::string& name,
                     const std::function<void(const std::string&, const Object&)>& visit) const;
  // The same trees and size factors around other terms.
  Object with_terms(const std::vector<ValueRef>& terms) const;
  // Likewise, around what `change` makes of each term, in order.
  Object map_terms(const std::function<ValueRef(const ValueRef&)>& change) const;

 private:
  struct Compound {
    std::string text;
    std::vector<Object> items;
    std::vector<std::string> fields;
    std::vector<RankSet> ranks;
    int handle = -1;
    bool has_handles = false;
    size_t weight = 1;
    int depth = 1;
  };

  Object(Kind kind, Compound compound);
  bool has_terms_inside() const { return is_tree() || kind_ == kByRank; }
  void collect(std::vector<ValueRef>& terms) const;

  Kind kind_ = kBroken;
  SizeFactor size_factor_;
  ValueRef term_;
  std::shared_ptr<const Compound> compound_;
};

}  // namespace spmdrun
