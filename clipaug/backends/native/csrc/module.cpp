// The Python face of the native backend.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <deque>

#include "memory.h"
#include "stage.h"

namespace nb = nanobind;

namespace clipaug {
namespace {

using Bytes = nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>>;

// Holds an array's memory in place while the GIL is released.
class Borrowed {
 public:
  Borrowed(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_STRIDES | flags)) throw nb::python_error();
  }
  Borrowed(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&view_); }

  // From the lowest byte of any element to the highest.
  Buffer extent() const {
    int64_t low = 0, high = view_.strides ? view_.itemsize : view_.len;
    for (int axis = 0; view_.strides && axis < view_.ndim; ++axis)
      (view_.strides[axis] < 0 ? low : high) += view_.strides[axis] * (view_.shape[axis] - 1);
    if (view_.len == 0) low = high = 0;
    uint8_t* start = static_cast<uint8_t*>(view_.buf) + low;
    return {reinterpret_cast<intptr_t>(start), start, high - low};
  }

 private:
  Py_buffer view_;
};

void run(nb::bytes rows, nb::bytes data, nb::list sources, nb::list targets, nb::handle statistics,
         const std::string& instruction_set, int threads) {
  require(rows.size() % sizeof(Row) == 0, "the table does not hold whole rows");
  const Borrowed borrowed_words(statistics, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS);
  const Buffer words = borrowed_words.extent();
  require(words.size == 0 || words.address % 8 == 0, "the statistics are not aligned");
  Table table{std::vector<Row>(rows.size() / sizeof(Row)),
              {data.c_str(), data.size()},
              {},
              {},
              reinterpret_cast<double*>(words.bytes),
              words.size / 8};
  if (rows.size()) std::memcpy(table.rows.data(), rows.c_str(), rows.size());
  std::deque<Borrowed> borrowed;
  for (nb::handle array : sources) table.sources.add(borrowed.emplace_back(array, 0).extent());
  for (nb::handle array : targets)
    table.targets.add(borrowed.emplace_back(array, PyBUF_WRITABLE).extent());
  nb::gil_scoped_release unlocked;
  run_table(table, instruction_set, threads);
}

Bytes allocate(size_t bytes) {
  auto* block = new Block(take_block(bytes));
  nb::capsule owner(block, [](void* owned) noexcept {
    give_back(*static_cast<Block*>(owned));
    delete static_cast<Block*>(owned);
  });
  return Bytes(block->start, {bytes}, owner);
}

// The layout that the Arrow C data interface fixes.
struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

// The values of an exported Arrow array of bytes, or of fixed lists of bytes, not copied.
Bytes arrow_bytes(nb::handle capsule) {
  auto* array = static_cast<ArrowArray*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array"));
  if (!array) throw nb::python_error();
  require(array->release, "the Arrow array has been released");
  if (array->n_children == 1) array = array->children[0];
  require(array->n_buffers == 2 && array->offset == 0 && array->length > 0 && array->buffers[1],
          "the Arrow array is not plain bytes");
  return Bytes(const_cast<void*>(array->buffers[1]), {static_cast<size_t>(array->length)}, capsule);
}

}  // namespace
}  // namespace clipaug

NB_MODULE(_kernels, module) {
  // Results may outlive the interpreter's teardown, which is no leak.
  nb::set_leak_warnings(false);
  module.attr("ROW_BYTES") = sizeof(clipaug::Row);
  module.def("run", &clipaug::run);
  module.def("instruction_sets", &clipaug::instruction_sets);
  module.def("allocate", &clipaug::allocate);
  module.def("set_idle_limit", &clipaug::set_idle_limit);
  module.def("idle_bytes", &clipaug::idle_bytes);
  module.def("arrow_bytes", &clipaug::arrow_bytes);
}
