#include "threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

namespace clipaug {
namespace {

struct Job {
  size_t count;
  const std::function<void(size_t)>& work;
  std::atomic<size_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure{};

  void help() noexcept {
    try {
      for (size_t index; (index = next++) < count;) work(index);
    } catch (...) {
      next = count;
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
};

// Waking a thread takes about as long as a small stage, and a call's stages follow one another at
// once. So threads watch for a moment before they sleep, giving way to any other that can run.
template <class Condition>
void wait_for(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
              Condition holds) {
  using Clock = std::chrono::steady_clock;
  lock.unlock();
  const auto end = Clock::now() + std::chrono::microseconds(200);
  while (!holds() && Clock::now() < end) std::this_thread::yield();
  lock.lock();
  changed.wait(lock, holds);
}

class Pool {
 public:
  void run(Job& job, int helpers) {
    std::unique_lock turn(turn_, std::try_to_lock);
    if (!turn) return job.help();
    {
      std::lock_guard lock(mutex_);
      grow(helpers);
      job_ = &job;
      wanted_ = helpers;
    }
    for (int i = 0; i < helpers; ++i) posted_.notify_one();
    job.help();
    std::unique_lock lock(mutex_);
    // A helper that has not woken yet is not waited for.
    wanted_ = 0;
    wait_for(lock, left_, [&] { return helping_ == 0; });
  }

 private:
  void grow(int helpers) {
    try {
      for (; started_ < helpers; ++started_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // At the process's thread limit the work gets done by fewer.
    }
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      wait_for(lock, posted_, [&] { return wanted_ > 0; });
      --wanted_;
      ++helping_;
      Job* job = job_;
      lock.unlock();
      job->help();
      lock.lock();
      if (--helping_ == 0) left_.notify_one();
    }
  }

  std::mutex turn_, mutex_;
  std::condition_variable posted_, left_;
  Job* job_ = nullptr;
  int started_ = 0;
  std::atomic<int> wanted_{0}, helping_{0};  // changed only under the mutex
};

// Never destroyed: its threads wait on it until the process ends. A forked child has none of
// those threads and may have inherited held locks, so it leaves the old pool behind.
Pool* pool = new Pool;
[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });

}  // namespace

void parallel_for(size_t count, int threads, const std::function<void(size_t)>& work) {
  Job job{count, work};
  const int helpers = static_cast<int>(std::min<size_t>(threads, count)) - 1;
  if (helpers > 0)
    pool->run(job, helpers);
  else
    job.help();
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace clipaug
