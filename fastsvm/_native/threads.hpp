// Threads that share out numbered tasks.
//
// The caller works too and waits only for tasks that a helper has begun, so a helper that gets no
// processor delays nobody. Helpers start at the first shared job and end with this object: there is no
// global pool for `fork` to break.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>
#include <vector>

#if defined(__linux__)
#include <pthread.h>
#include <sched.h>
#endif

namespace fastsvm {

inline double seconds_now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Linux often queues a new thread behind its busy parent, and takes tens of milliseconds to move it to
// an idle processor. Barring the parent's for a moment moves it at once.
inline void move_away([[maybe_unused]] std::thread& helper) {
#if defined(__linux__)
    cpu_set_t allowed;
    const int own = sched_getcpu();
    if (own < 0 || own >= CPU_SETSIZE || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    cpu_set_t others = allowed;
    CPU_CLR(own, &others);
    if (pthread_setaffinity_np(helper.native_handle(), sizeof others, &others) == 0)
        pthread_setaffinity_np(helper.native_handle(), sizeof allowed, &allowed);
#endif
}

class Threads {
  public:
    using Task = void (*)(void* context, std::ptrdiff_t task, int thread_number);

    ~Threads() { stop_threads(); }

    void run(Task task, void* context, std::ptrdiff_t n_tasks, int n_members) {
        start_helpers(n_members < n_tasks ? n_members - 1 : int(n_tasks) - 1);
        task_ = task, context_ = context, n_tasks_ = n_tasks;
        unfinished_ = n_tasks;
        unclaimed_ = n_tasks;
        if (sleepers_ > 0) wake();
        work(0);
        while (unfinished_ > 0) std::this_thread::yield();
    }

    void stop_threads() {
        if (helpers_.empty()) return;
        stopping_ = true;
        wake();
        for (std::thread& helper : helpers_) helper.join();
        helpers_.clear();
        stopping_ = false;
    }

  private:
    // Long enough to span the serial part of a round, since waking a sleeper costs about as much
    // as a small job.
    static constexpr double PATIENCE_SECONDS = 2e-3;
    static constexpr int CACHE_LINE = 128; // on Apple's processors, and a pair of x86's that are fetched together

    void start_helpers(int n_helpers) {
        try {
            while (int(helpers_.size()) < n_helpers)
                move_away(helpers_.emplace_back(&Threads::serve, this, int(helpers_.size()) + 1));
        } catch (const std::exception&) {
            // The results do not depend on the number of threads, so go on with those there are.
        }
    }

    void wake() {
        std::lock_guard<std::mutex> lock(mutex_);
        wake_up_.notify_all();
    }

    // A job cannot end while one of its tasks is claimed, so its fields are safe to read then.
    void work(int thread_number) {
        for (std::ptrdiff_t left = unclaimed_; left > 0;)
            if (unclaimed_.compare_exchange_weak(left, left - 1)) {
                task_(context_, n_tasks_ - left, thread_number);
                unfinished_--;
                left = unclaimed_;
            }
    }

    void serve(int thread_number) {
        const auto needed = [this] { return unclaimed_ > 0 || stopping_; };
        while (!stopping_) {
            work(thread_number);
            const double sleep_at = seconds_now() + PATIENCE_SECONDS;
            while (!needed() && seconds_now() < sleep_at) std::this_thread::yield();
            if (needed()) continue;
            std::unique_lock<std::mutex> lock(mutex_);
            sleepers_++;
            wake_up_.wait(lock, needed);
            sleepers_--;
        }
    }

    Task task_ = nullptr;
    void* context_ = nullptr;
    std::ptrdiff_t n_tasks_ = 0;
    // Waiting helpers read the first counter and the caller the second, so each has its own cache line.
    // This object lives in Python's memory, which is not aligned enough for alignas.
    char before_[CACHE_LINE];
    std::atomic<std::ptrdiff_t> unclaimed_{0};
    char between_[CACHE_LINE];
    std::atomic<std::ptrdiff_t> unfinished_{0};
    char after_[CACHE_LINE];
    std::atomic<int> sleepers_{0};
    std::atomic<bool> stopping_{false};
    std::mutex mutex_;
    std::condition_variable wake_up_;
    std::vector<std::thread> helpers_;
};

} // namespace fastsvm
