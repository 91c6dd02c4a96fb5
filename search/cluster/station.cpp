#include "search/cluster/station.hpp"

namespace tilesmith {

Station::Station(Mailbox<Report>& reports, std::size_t member)
    : reports_(reports), member_(member), thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void Station::obey(Evaluator& evaluator, Order order) {
  tasks_.push([this, &evaluator, order = std::move(order)] {
    guarded([&] { carry_out(evaluator, order); });
    if (order.kind != Order::Kind::submit) send({.kind = Report::Kind::done});
  });
}

void Station::release(const Evaluator& evaluator) {
  call([&] {
    if (evaluator_ == &evaluator) submitted_ = 0;
  });
}

void Station::serve(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  const std::stop_callback wake(stop, [this] { tasks_.push([] {}); });
  while (!stop.stop_requested()) {
    const bool can_collect = submitted_ > 0 && evaluator_->can_collect();
    if (const auto task = tasks_.pop(can_collect ? 0ms : submitted_ > 0 ? 2ms : 1h)) {
      (*task)();
    } else if (can_collect) {
      --submitted_;
      guarded([this] { send({.kind = Report::Kind::trial, .trial = evaluator_->collect(give_up_us_)}); });
    }
  }
}

void Station::carry_out(Evaluator& evaluator, const Order& order) {
  evaluator_ = &evaluator;
  if (order.kind == Order::Kind::set_up) {
    evaluator.set_up();
  } else if (order.kind == Order::Kind::submit) {
    give_up_us_ = order.give_up_us;
    evaluator.submit(order.candidate);
    ++submitted_;
  } else {
    evaluator.abandon();
    submitted_ = 0;
  }
}

// An error ends the problem's search, so the other candidates need not run into it too.
void Station::guarded(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    evaluator_->abandon();
    submitted_ = 0;
    send(report_of(error));
  }
}

void Station::send(Report report) {
  report.member = member_;
  reports_.push(std::move(report));
}

}  // namespace tilesmith
