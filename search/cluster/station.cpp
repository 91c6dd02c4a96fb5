#include "search/cluster/station.hpp"

#include "core/base/lists.hpp"

namespace tilesmith {

Station::Station(std::unique_ptr<Evaluator> evaluator, Mailbox<Report>& reports, std::size_t member,
                 std::string problem)
    : evaluator_(std::move(evaluator)),
      reports_(reports),
      member_(member),
      problem_(std::move(problem)),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void Station::obey(Order order) {
  tasks_.push([this, order = std::move(order)]() mutable {
    Report answer{.kind = Report::Kind::done};
    guarded([&] { carry_out(order, answer); });
    if (order.kind != Order::Kind::submit) send(std::move(answer));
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

void Station::carry_out(Order& order, Report& answer) {
  if (order.kind == Order::Kind::set_up) {
    evaluator_->set_up();
  } else if (order.kind == Order::Kind::expect_finals) {
    evaluator_->expect_finals();
  } else if (order.kind == Order::Kind::submit) {
    give_up_us_ = order.give_up_us;
    evaluator_->submit(order.candidate);
    ++submitted_;
  } else if (order.kind == Order::Kind::race) {
    answer.finals = evaluator_->race(transformed(order.finalists, [](Trial& trial) { return &trial; }));
    answer.finalists = std::move(order.finalists);
  } else {
    evaluator_->abandon();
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
  report.problem = problem_;
  reports_.push(std::move(report));
}

}  // namespace tilesmith
