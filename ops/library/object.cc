#include "ops/library/object.h"

#include <algorithm>

namespace spmdrun {

Object::Object(Kind kind, Compound compound) : kind_(kind) {
  compound.has_handles = kind == kHandle;
  for (const Object& item : compound.items) {
    compound.has_handles |= item.has_handles();
    compound.weight += item.weight();
    compound.depth = std::max(compound.depth, item.depth() + 1);
  }
  compound_ = std::make_shared<const Compound>(std::move(compound));
}

Object Object::handle(int id, Object arrangement) {
  return {kHandle, {.items = {std::move(arrangement)}, .handle = id}};
}

Object Object::by_rank(std::vector<RankSet> ranks, std::vector<Object> items) {
  return {kByRank, {.items = std::move(items), .ranks = std::move(ranks)}};
}

Object Object::with_items(std::vector<Object> items) const {
  return {kind_, {text(), std::move(items), fields(), ranks(), handle()}};
}

bool Object::has_form_of(const Object& other) const {
  return kind_ == other.kind_ && items().size() == other.items().size() && text() == other.text() &&
         fields() == other.fields() && ranks() == other.ranks() && handle() == other.handle();
}

std::string Object::description() const {
  if (kind_ == kHandle) return "a handle";
  if (kind_ == kByRank) return "something that differs by rank";
  if (kind_ == kList) return "a list of " + std::to_string(items().size());
  if (kind_ == kRecord) return fields().empty() ? "an empty record" : "a record with " + join_words(fields(), "and");
  if (kind_ == kWord) return "the word " + text();
  if (!is_number()) return "a tensor of shape " + term_.layout().shape_text();
  return term_.is_known() && term_.varying_axes() == 0 ? "the number " + term_.known().at(0).to_string() : "a number";
}

const Object* Object::field(std::string_view name) const {
  const auto found = std::ranges::find(fields(), name);
  return found == fields().end() ? nullptr : &items()[found - fields().begin()];
}

std::string Object::path_of(size_t item) const {
  return kind_ == kRecord ? "." + fields()[item] : "[" + std::to_string(item) + "]";
}

void Object::for_each_leaf(const std::string& name,
                           const std::function<void(const std::string&, const Object&)>& visit) const {
  if (!is_tree()) {
    visit(name, *this);
    return;
  }
  for (size_t i = 0; i < items().size(); ++i) items()[i].for_each_leaf(name + path_of(i), visit);
}

Object Object::with_size_factor(SizeFactor factor) const {
  Object marked = *this;
  marked.size_factor_ = factor;
  return marked;
}

std::vector<ValueRef> Object::terms() const {
  std::vector<ValueRef> terms;
  collect(terms);
  return terms;
}

void Object::collect(std::vector<ValueRef>& terms) const {
  if (kind_ == kTerm) terms.push_back(term_);
  if (!has_terms_inside()) return;
  for (const Object& item : items()) item.collect(terms);
}

Object Object::with_terms(const std::vector<ValueRef>& terms) const {
  size_t next = 0;
  return map_terms([&](const ValueRef& /*old*/) { return terms[next++]; });
}

Object Object::map_terms(const std::function<ValueRef(const ValueRef&)>& change) const {
  if (kind_ == kTerm) return Object(change(term_)).with_size_factor(size_factor_);
  if (!has_terms_inside()) return *this;
  std::vector<Object> filled;
  filled.reserve(items().size());
  for (const Object& item : items()) filled.push_back(item.map_terms(change));
  return with_items(std::move(filled));
}

}  // namespace spmdrun
