#include "ops/cpu/onednn.h"

#include <dnnl.h>

#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <new>
#include <string_view>

#include "ops/cpu/vector_width.h"
#include "support/dynamic_library.h"

namespace spmdrun::cpu {
namespace {

// Either version's header may be the one at hand, so the calls that differ are declared here, on untyped descriptors.
struct OneDnn {
  DynamicLibrary library{{"libdnnl.so.3", "libdnnl.so.2"}};
  SPMDRUN_IMPORT(dnnl_sgemm);
  SPMDRUN_IMPORT(dnnl_engine_create);
  SPMDRUN_IMPORT(dnnl_engine_destroy);
  SPMDRUN_IMPORT(dnnl_stream_create);
  SPMDRUN_IMPORT(dnnl_stream_wait);
  SPMDRUN_IMPORT(dnnl_stream_destroy);
  SPMDRUN_IMPORT(dnnl_memory_set_data_handle);
  SPMDRUN_IMPORT(dnnl_memory_destroy);
  SPMDRUN_IMPORT(dnnl_primitive_desc_query);
  SPMDRUN_IMPORT(dnnl_primitive_desc_destroy);
  SPMDRUN_IMPORT(dnnl_primitive_create);
  SPMDRUN_IMPORT(dnnl_primitive_execute);
  SPMDRUN_IMPORT(dnnl_primitive_destroy);
  void (*omp_set_num_threads)(int) = library.find<void(int)>("omp_set_num_threads");

  template <class... Arguments>
  struct Call {
    dnnl_status_t (*function)(Arguments...);
    Call(const DynamicLibrary& library, const char* name) : function(library.find<dnnl_status_t(Arguments...)>(name)) {}
    bool operator()(Arguments... arguments) const {
      return function != nullptr && function(arguments...) == dnnl_success;
    }
  };
  using Descriptor = const void*;
  using Sizes = const dnnl_dim_t*;
  Call<dnnl_memory_t*, Descriptor, dnnl_engine_t, void*> create_memory{library, "dnnl_memory_create"};
  // Version 2 fills in the caller's structs.
  Call<void*, int, Sizes, dnnl_data_type_t, Sizes> init_matrix{library, "dnnl_memory_desc_init_by_strides"};
  Call<void*, Descriptor, Descriptor, Descriptor, Descriptor> init_matmul{library, "dnnl_matmul_desc_init"};
  Call<dnnl_primitive_desc_t*, Descriptor, Descriptor, dnnl_engine_t, Descriptor> create_description{
      library, "dnnl_primitive_desc_create"};
  // Version 3 allocates its own.
  Call<void**, int, Sizes, dnnl_data_type_t, Sizes> create_matrix{library, "dnnl_memory_desc_create_with_strides"};
  Call<void*> destroy_matrix{library, "dnnl_memory_desc_destroy"};
  Call<dnnl_primitive_desc_t*, dnnl_engine_t, Descriptor, Descriptor, Descriptor, Descriptor, Descriptor> create_matmul{
      library, "dnnl_matmul_primitive_desc_create"};

  // A build without OpenMP has threads that this cannot keep to one.
  bool is_usable() const { return dnnl_sgemm != nullptr && omp_set_num_threads != nullptr; }
  bool is_version_3() const { return create_matmul.function != nullptr; }
};

const OneDnn& onednn() {
  static const OneDnn kOneDnn;
  return kOneDnn;
}

template <class Object>
using Handle = std::unique_ptr<Object, dnnl_status_t (*)(Object*)>;

// Null if `create` fails.
template <class Object, class Create>
Handle<Object> make_handle(dnnl_status_t (*destroy)(Object*), const Create& create) {
  Object* object = nullptr;
  return {create(&object) ? object : nullptr, destroy};
}

// Room for a descriptor of version 2. A matrix's takes 696 bytes, and a product's holds four of those.
template <size_t kBytes>
struct alignas(16) Room : std::array<std::byte, kBytes> {};

class MatrixDescriptor {
 public:
  MatrixDescriptor(int64_t rows, int64_t columns, const Factor& matrix) {
    const dnnl_dims_t sizes = {rows, columns};
    const dnnl_dims_t strides = {matrix.transposed ? 1 : matrix.stored.stride,
                                 matrix.transposed ? matrix.stored.stride : 1};
    const dnnl_data_type_t type = matrix.stored.dtype == DType::kBF16 ? dnnl_bf16 : dnnl_f32;
    const bool is_made = onednn().is_version_3() ? onednn().create_matrix(&descriptor_, 2, sizes, type, strides)
                                                 : onednn().init_matrix(descriptor_ = &room_, 2, sizes, type, strides);
    if (!is_made) descriptor_ = nullptr;
  }
  MatrixDescriptor(const MatrixDescriptor&) = delete;
  MatrixDescriptor& operator=(const MatrixDescriptor&) = delete;
  ~MatrixDescriptor() {
    if (descriptor_ != nullptr && onednn().is_version_3()) onednn().destroy_matrix(descriptor_);
  }

  // Null if the library refused it.
  const void* get() const { return descriptor_; }

 private:
  Room<2048> room_{};
  void* descriptor_ = nullptr;
};

struct Matmul {
  std::array<Handle<dnnl_memory>, 3> matrices;  // a, b and the result
  Handle<dnnl_primitive> primitive;
};

// Null if the library has no fast code for it.
std::unique_ptr<Matmul> prepare_matmul(const Product& product, dnnl_engine_t engine) {
  const OneDnn& api = onednn();
  const MatrixDescriptor a(product.m, product.k, product.a);
  const MatrixDescriptor b(product.k, product.n, product.b);
  const MatrixDescriptor out(product.m, product.n, {{product.out.dtype, nullptr, product.out.stride}, false});
  if (a.get() == nullptr || b.get() == nullptr || out.get() == nullptr) return nullptr;
  const auto description = make_handle(api.dnnl_primitive_desc_destroy, [&](dnnl_primitive_desc_t* made) {
    if (api.is_version_3()) return api.create_matmul(made, engine, a.get(), b.get(), nullptr, out.get(), nullptr);
    Room<8192> operation{};
    return api.init_matmul(&operation, a.get(), b.get(), nullptr, out.get()) &&
           api.create_description(made, &operation, nullptr, engine, nullptr);
  });
  const char* name = nullptr;
  if (!description ||
      api.dnnl_primitive_desc_query(description.get(), dnnl_query_impl_info_str, 0, &name) != dnnl_success ||
      std::string_view(name).starts_with("ref")) {
    return nullptr;
  }
  const auto memory_for = [&](const MatrixDescriptor& matrix) {
    return make_handle(api.dnnl_memory_destroy,
                       [&](dnnl_memory_t* made) { return api.create_memory(made, matrix.get(), engine, nullptr); });
  };
  Matmul matmul{{memory_for(a), memory_for(b), memory_for(out)},
                make_handle(api.dnnl_primitive_destroy, [&](dnnl_primitive_t* made) {
                  return api.dnnl_primitive_create(made, description.get()) == dnnl_success;
                })};
  if (!matmul.matrices[0] || !matmul.matrices[1] || !matmul.matrices[2] || !matmul.primitive) return nullptr;
  return std::make_unique<Matmul>(std::move(matmul));
}

// One thread's, since a primitive may use scratch memory of the thread that made it.
class MatmulCache {
 public:
  bool multiply(const Product& product) {
    const OneDnn& api = onednn();
    const Matmul* matmul = stream_ ? find(product) : nullptr;
    if (matmul == nullptr) return false;
    const std::array<const void*, 3> data = {product.a.stored.data, product.b.stored.data, product.out.data};
    std::array<dnnl_exec_arg_t, 3> arguments = {{{DNNL_ARG_SRC}, {DNNL_ARG_WEIGHTS}, {DNNL_ARG_DST}}};
    for (size_t i = 0; i < data.size(); ++i) {
      arguments[i].memory = matmul->matrices[i].get();
      if (api.dnnl_memory_set_data_handle(arguments[i].memory, const_cast<void*>(data[i])) != dnnl_success)
        return false;
    }
    return api.dnnl_primitive_execute(matmul->primitive.get(), stream_.get(), 3, arguments.data()) == dnnl_success &&
           api.dnnl_stream_wait(stream_.get()) == dnnl_success;
  }

 private:
  static constexpr size_t kCapacity = 256;
  using Key = std::array<int64_t, 9>;

  const Matmul* find(const Product& product) {
    const Key key = {product.m,
                     product.n,
                     product.k,
                     product.a.stored.stride,
                     product.b.stored.stride,
                     product.out.stride,
                     product.a.transposed,
                     product.b.transposed,
                     static_cast<int64_t>(product.out.dtype)};
    if (const auto found = matmuls_.find(key); found != matmuls_.end()) return found->second.get();
    if (matmuls_.size() == kCapacity) matmuls_.clear();
    return matmuls_.emplace(key, prepare_matmul(product, engine_.get())).first->second.get();
  }

  Handle<dnnl_engine> engine_ = make_handle(onednn().dnnl_engine_destroy, [](dnnl_engine_t* made) {
    return onednn().dnnl_engine_create(made, dnnl_cpu, 0) == dnnl_success;
  });
  Handle<dnnl_stream> stream_ = make_handle(onednn().dnnl_stream_destroy, [this](dnnl_stream_t* made) {
    return engine_ && onednn().dnnl_stream_create(made, engine_.get(), dnnl_stream_default_flags) == dnnl_success;
  });
  std::map<Key, std::unique_ptr<Matmul>> matmuls_;
};

}  // namespace

bool has_onednn() { return vector_width() == Width::kAvx512 && onednn().is_usable(); }

bool multiply_with_onednn_sgemm(const Product& product) {
  if (!onednn().is_usable()) return false;
  onednn().omp_set_num_threads(1);
  const auto& [m, n, k, a, b, out] = product;
  const dnnl_status_t status = onednn().dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, 1,
                                                   static_cast<const float*>(a.stored.data), a.stored.stride,
                                                   static_cast<const float*>(b.stored.data), b.stored.stride, 0,
                                                   static_cast<float*>(out.data), out.stride);
  if (status == dnnl_out_of_memory) throw std::bad_alloc();
  return status == dnnl_success;
}

bool multiply_with_onednn_matmul(const Product& product) {
  if (!onednn().is_usable()) return false;
  onednn().omp_set_num_threads(1);
  thread_local MatmulCache cache;
  return cache.multiply(product);
}

}  // namespace spmdrun::cpu
