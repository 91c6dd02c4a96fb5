#include "tracer/reports/timeline.hpp"

#include <fmt/compile.h>

#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

#include "core/base/json.hpp"
#include "core/base/text.hpp"
#include "tracer/reports/idle_gaps.hpp"
#include "tracer/reports/library_table.hpp"

namespace tilesmith::trace {
namespace {

/// A kernel's name can be thousands of letters long, and is written for each launch.
constexpr std::size_t kLongestName = 200;

const char* category_of(Kind kind) {
  if (kind == Kind::library_call) return "library";
  constexpr std::array kNames{"kernel", "copy", "memset",    "call", "nvtx",
                              "nvtx",   "nvtx", "migration", "fault"};
  return kNames.at(static_cast<std::size_t>(kind) - static_cast<std::size_t>(Kind::kernel));
}

/// Perfetto drops a slice that overlaps another of its row without lying inside it.
struct Row {
  int id = 0;
  std::vector<std::uint64_t> open_ends;

  bool take(const Event& event, bool may_nest) {
    while (!open_ends.empty() && open_ends.back() <= event.start) open_ends.pop_back();
    if (!open_ends.empty() && (!may_nest || event.end > open_ends.back())) return false;
    open_ends.push_back(event.end);
    return true;
  }
};

class TimelineWriter {
 public:
  TimelineWriter(std::ostream& out, std::uint64_t origin) : out_(out), origin_(origin) {
    out_ << R"({"displayTimeUnit":"ns","traceEvents":[)";
  }

  void add_process(const File& file) {
    file_ = &file;
    groups_.clear();
    lanes_.clear();
    flows_.clear();
    quoted_.clear();
    arguments_.clear();
    for (const std::string& text : file.texts) quoted_.push_back(json_text(shorten(text, kLongestName)));
    for (const Event& event : file.events) {
      if (event.is_on_gpu() && event.correlation != 0) flows_[event.correlation] = 0;
    }
    for (const Event& event : file.events) {
      const bool is_slice =
          (event.kind >= Kind::kernel && event.kind <= Kind::fault) || event.kind == Kind::library_call;
      if (is_slice && event.start != 0) add_slice(event);
    }
  }

  /// For the process that was added last.
  void add_gaps(const SampledProcess& process) {
    std::map<std::uint32_t, int> rows;
    for (const IdleGap& gap : longest_gaps(process)) {
      const int group = groups_.at(gap.device);
      const auto [row, is_new] = rows.try_emplace(gap.device, last_id_ + 1);
      if (is_new) add_label("thread_name", group, ++last_id_, "longest idle gaps");
      add_span(group, row->second, gap.cause != nullptr ? gap.cause->function : "(no sample)", gap.start,
               gap.end);
      print(FMT_COMPILE(R"(,"cat":"gap","args":{}}})"), json_text(gap_json(gap, *file_, origin_)));
    }
  }

  /// Beside the calls of the process that was added last, if it is the same.
  void add_stacks(const SampledProcess& process) {
    const bool has_group = process.traced != nullptr && groups_.contains(-1);
    const int group = has_group ? groups_.at(-1) : add_group(process.label);
    for (const auto& [thread, spans] : process.threads) {
      add_label("thread_name", group, ++last_id_,
                fmt::format("thread {}, {} stacks", thread.first, language_name(thread.second)));
      add_flame_chart(group, last_id_, spans);
    }
  }

  void add_sensors(const SensorSeries& series) {
    const int group = add_group(series.gpu);
    for (const auto& [name, samples] : series.samples) {
      if (name == sensor::kMillijoules) continue;
      for (const Event& sample : samples) {
        begin('C', group, 0, json_text(name));
        add_time("ts", sample.start - origin_);
        print(FMT_COMPILE(R"(,"args":{{"value":{}}}}})"), sample.amount);
      }
    }
  }

  void finish() { out_ << text_ << "\n]}\n"; }

 private:
  template <class Format, class... Arguments>
  void print(const Format& format, const Arguments&... arguments) {
    fmt::format_to(std::back_inserter(text_), format, arguments...);
  }

  void begin(char phase, int group, int row, std::string_view quoted_name) {
    if (text_.size() > 1 << 20) out_ << std::exchange(text_, {});
    text_ += std::exchange(is_first_, false) ? "\n" : ",\n";
    print(FMT_COMPILE(R"({{"ph":"{}","pid":{},"tid":{},"name":{})"), phase, group, row, quoted_name);
  }

  void add_time(std::string_view key, std::uint64_t ns) {
    print(FMT_COMPILE(R"(,"{}":{}.{:03})"), key, ns / 1000, ns % 1000);
  }

  void add_label(const char* what, int group, int row, const std::string& label) {
    begin('M', group, row, json_text(what));
    print(FMT_COMPILE(R"(,"args":{{"name":{}}}}})"), json_text(label));
  }

  int add_group(const std::string& label) {
    add_label("process_name", ++last_id_, 0, label);
    return last_id_;
  }

  /// Leaves the slice open for more members.
  void add_span(int group, int row, std::string_view name, std::uint64_t start, std::uint64_t end) {
    begin('X', group, row, json_text(shorten(name, kLongestName)));
    add_time("ts", start - origin_);
    add_time("dur", end - start);
  }

  /// A function has one slice for as long as it is in each sample. Callers are written first.
  void add_flame_chart(int group, int row, const std::vector<StackSpan>& spans) {
    std::vector<StackSpan> slices;
    std::vector<std::size_t> open;  // By depth.
    for (const StackSpan& span : spans) {
      for (const StackFrame* frame : path_to(span.innermost)) {
        const std::size_t depth = frame->depth;
        if (depth < open.size() && slices[open[depth]].end == span.start &&
            slices[open[depth]].innermost->function == frame->function) {
          slices[open[depth]].end = span.end;
          continue;
        }
        open.resize(depth);
        open.push_back(slices.size());
        slices.push_back({span.start, span.end, frame, false});
      }
    }
    for (const StackSpan& slice : slices) {
      add_span(group, row, slice.innermost->function, slice.start, slice.end);
      text_ += R"(,"cat":"stack"})";
    }
  }

  /// An arrow leads from a call to the first work that it gave the GPU.
  void add_flow(const Event& event) {
    const auto flow = flows_.find(event.correlation);
    if (flow == flows_.end()) return;
    if (event.kind == Kind::call && flow->second == 0) {
      print(FMT_COMPILE(R"(,"bind_id":"0x{:x}","flow_out":true)"), flow->second = ++last_flow_);
    } else if (event.is_on_gpu() && flow->second != 0) {
      print(FMT_COMPILE(R"(,"bind_id":"0x{:x}","flow_in":true)"), flow->second);
      flows_.erase(flow);
    }
  }

  /// Each GPU is a group of rows, and the process's threads are another.
  std::pair<int, int> place(const Event& event) {
    const bool is_paging = event.kind == Kind::migration || event.kind == Kind::fault;
    const bool on_host = !is_paging && !event.is_on_gpu();
    int& group = groups_[on_host ? -1 : std::int64_t{event.device}];
    if (group == 0) {
      const std::string process = process_label(*file_);
      group = add_group(
          on_host ? process
                  : fmt::format("{} {} of {}", gpu_name(*file_, event.device), event.device, process));
    }
    std::vector<Row>& rows = lanes_[{group, is_paging ? -1 : std::int64_t{event.lane}}];
    for (Row& row : rows) {
      if (row.take(event, on_host)) return {group, row.id};
    }
    rows.push_back({++last_id_, {event.end}});
    add_label("thread_name", group, last_id_,
              is_paging ? "unified memory" : fmt::format("{} {}", on_host ? "thread" : "stream", event.lane));
    return {group, last_id_};
  }

  void add_slice(const Event& event) {
    const auto [group, row] = place(event);
    begin('X', group, row, quoted_[event.name]);
    add_time("ts", event.start - origin_);
    add_time("dur", event.duration());
    print(FMT_COMPILE(R"(,"cat":"{}")"), category_of(event.kind));
    add_flow(event);
    if (event.kind == Kind::library_call) {
      std::string& arguments = arguments_[event.note];
      if (arguments.empty()) arguments = json_text(call_arguments(file_->texts[event.note]));
      print(FMT_COMPILE(R"(,"args":{})"), arguments);
    } else if (event.note != 0) {
      print(FMT_COMPILE(R"(,"args":{{"{}":{}}})"), event.kind == Kind::kernel ? "launch" : "domain",
            quoted_[event.note]);
    } else if (event.amount != 0 && event.kind != Kind::mark) {
      print(FMT_COMPILE(R"(,"args":{{"{}":{}}})"), event.kind == Kind::fault ? "faults" : "bytes",
            event.amount);
    }
    text_ += '}';
  }

  std::ostream& out_;
  std::uint64_t origin_;
  std::string text_;
  bool is_first_ = true;
  int last_id_ = 0;
  std::uint64_t last_flow_ = 0;

  const File* file_ = nullptr;
  std::vector<std::string> quoted_;
  std::map<TextId, std::string> arguments_;
  std::map<std::int64_t, int> groups_;
  std::map<std::pair<int, std::int64_t>, std::vector<Row>> lanes_;
  std::unordered_map<std::uint32_t, std::uint64_t> flows_;  ///< By correlation. 0 until its call was seen.
};

}  // namespace

void write_timeline(const Trace& trace, std::ostream& out) {
  TimelineWriter writer(out, trace.start);
  const HostStacks stacks(trace);
  for (const File& process : trace.processes) {
    writer.add_process(process);
    if (const SampledProcess* sampled = stacks.of(process)) {
      writer.add_gaps(*sampled);
      writer.add_stacks(*sampled);
    }
  }
  for (const SampledProcess& process : stacks.processes()) {
    if (process.traced == nullptr) writer.add_stacks(process);
  }
  for (const SensorSeries& series : trace.sensors) writer.add_sensors(series);
  writer.finish();
}

}  // namespace tilesmith::trace
