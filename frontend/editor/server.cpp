#include "frontend/editor/server.h"

#include <algorithm>
#include <istream>
#include <nlohmann/json.hpp>

#include "frontend/editor/completion.h"
#include "frontend/editor/format.h"
#include "frontend/editor/text.h"
#include "frontend/editor/transport.h"
#include "io/file.h"

namespace netrun::editor {
namespace {

using Json = nlohmann::json;
using Lines = std::vector<std::string>;

/// A request that gets an error for its answer.
struct Refusal {
  enum Code : std::int16_t {
    parse_error = -32700,
    invalid_request = -32600,
    unknown_method = -32601,
    invalid_parameters = -32602,
    internal_error = -32603,
    not_initialized = -32002,
  };

  Code code;
  std::string message;
};

Json to_json(const Lines& lines, Position at) {
  const int line = std::clamp(at.line, 1, static_cast<int>(lines.size())) - 1;
  return {{"line", line}, {"character", to_utf16(lines[line], at.column)}};
}

Json to_range(const Lines& lines, Position start, Position end) {
  return {{"start", to_json(lines, start)}, {"end", to_json(lines, end)}};
}

/// Markdown in which a script's own text stays text.
Json to_markup(const Explanation& explanation) {
  std::string fence = "```";
  while (explanation.code.find(fence) != std::string::npos) fence += '`';
  const char* newline = explanation.code.ends_with('\n') ? "" : "\n";
  std::string text = fmt::format("{0}net\n{1}{2}{0}\n", fence, explanation.code, newline);
  for (const char character : explanation.comment) {
    if (std::string_view("\\[]<*_#!&").find(character) != std::string::npos) text += '\\';
    if (character != '`') text += character;
  }
  return {{"kind", "markdown"}, {"value", text}};
}

/// An open file, which is evaluated when something is first asked about its current text.
class Document {
 public:
  Document(const std::string& uri, const std::string& raw)
      : path_(path_of(uri)), text_(io::clean_text(raw, path_.string())), lines_(split_lines(text_)) {}

  /// Since a file that it reads may have changed.
  void forget() { analysis_.reset(); }

  Json diagnostics() {
    Json list = Json::array();
    for (const Diagnostic& diagnostic : analysis().diagnostics()) list.push_back(describe(diagnostic));
    return list;
  }

  Json hover(const Json& parameters) {
    const Explanation explanation = editor::hover(analysis(), cursor(parameters));
    return explanation.code.empty() ? Json() : Json{{"contents", to_markup(explanation)}};
  }

  Json definition(const Json& parameters) {
    const std::optional<Place> place = find_definition(analysis(), cursor(parameters));
    if (!place) return nullptr;
    const ir::Source& source = *place->file->source;
    return {{"uri", place->file == &analysis().file() ? parameters["textDocument"]["uri"]
                                                      : Json(uri_of(source.path))},
            {"range", to_range(split_lines(source.text), place->at, place->at)}};
  }

  Json hints(const Json& parameters) {
    constexpr int type_hint = 1;
    const int first = parameters.at("range").at("start").at("line");
    const int last = parameters.at("range").at("end").at("line");
    Json list = Json::array();
    for (const Hint& hint : shape_hints(analysis())) {
      if (hint.at.line - 1 < first || hint.at.line - 1 > last) continue;
      list.push_back({{"position", to_json(lines_, hint.at)}, {"label", hint.label}, {"kind", type_hint}});
    }
    return list;
  }

  Json completions(const Json& parameters) {
    // The protocol's numbers for a function, a variable, a constant, a module and a field.
    constexpr std::array kinds{3, 6, 21, 9, 5};
    const Position at = cursor(parameters);
    Json list = Json::array();
    for (const Completion& item : complete(text_, path_, at)) {
      const Json edit{{"range", to_range(lines_, {at.line, item.column}, at)}, {"newText", item.text}};
      Json entry{{"label", item.text}, {"kind", kinds.at(static_cast<int>(item.kind))}, {"textEdit", edit}};
      // Editors match what is replaced, which here starts with the dot.
      if (item.text.starts_with('[')) entry["filterText"] = '.' + item.text;
      if (!item.explanation.code.empty()) entry["documentation"] = to_markup(item.explanation);
      list.push_back(std::move(entry));
    }
    return list;
  }

  Json formatting(const Json& /*parameters*/) {
    const Position end{static_cast<int>(lines_.size()), count_code_points(lines_.back()) + 1};
    try {
      const std::string formatted = format(text_, path_.string());
      if (formatted == text_) return Json::array();
      return Json::array({{{"range", to_range(lines_, {1, 1}, end)}, {"newText", formatted}}});
    } catch (const Error&) {
      return nullptr;  // The editor already shows the syntax error.
    }
  }

 private:
  const Analysis& analysis() {
    if (!analysis_) analysis_ = std::make_unique<Analysis>(text_, path_);
    return *analysis_;
  }

  Position cursor(const Json& parameters) const {
    const std::size_t line = parameters.at("position").at("line");
    if (line >= lines_.size()) throw Refusal{Refusal::invalid_parameters, "the document has no such line"};
    return {static_cast<int>(line) + 1, from_utf16(lines_[line], parameters.at("position").at("character"))};
  }

  /// A fault in another file shows at the call that led there, or else at the first import.
  Position place_of(const Diagnostic& diagnostic) {
    if (diagnostic.file == path_.string()) return {diagnostic.line, diagnostic.column};
    const std::string call = fmt::format("called at {}:", path_.string());
    for (const std::string& note : diagnostic.notes) {
      const std::size_t found = note.find(call);
      if (found == std::string::npos) continue;
      const std::string place = note.substr(found + call.size());
      return {std::stoi(place), std::stoi(place.substr(place.find(':') + 1))};
    }
    const auto& statements = analysis().file().statements;
    const auto import = std::ranges::find(statements, "import", &frontend::syntax::Statement::declares);
    return import != statements.end() ? import->at : Position{};
  }

  Json describe(const Diagnostic& diagnostic) {
    const Position start = place_of(diagnostic);
    Position end{start.line, start.column + 1};
    for (const frontend::Lexeme& lexeme : analysis().code()) {
      if (lexeme.at.line == start.line && lexeme.at.column == start.column)
        end.column = start.column + count_code_points(lexeme.text);
    }
    std::string message = diagnostic.message;
    if (!diagnostic.file.empty() && diagnostic.file != path_.string())
      message.insert(0, fmt::format("{}:{}:{}: ", diagnostic.file, diagnostic.line, diagnostic.column));
    for (const std::string& note : diagnostic.notes) message += '\n' + note;
    return {{"range", to_range(lines_, start, end)},
            {"severity", diagnostic.severity == Diagnostic::Severity::error ? 1 : 2},
            {"source", "netrun"},
            {"message", message}};
  }

  std::filesystem::path path_;
  std::string text_;
  Lines lines_;
  std::unique_ptr<Analysis> analysis_;
};

Json introduction() {
  constexpr int whole_text = 1;
  return {{"serverInfo", {{"name", "netrun"}}},
          {"capabilities",
           {{"textDocumentSync", {{"openClose", true}, {"change", whole_text}, {"save", true}}},
            {"hoverProvider", true},
            {"definitionProvider", true},
            {"inlayHintProvider", true},
            {"documentFormattingProvider", true},
            {"completionProvider", {{"triggerCharacters", Json::array({"."})}}}}}};
}

class Server {
 public:
  explicit Server(std::ostream& output) : output_(output) {}

  bool run(std::istream& input) {
    while (!has_exited_) {
      // Edits that arrive together are checked once.
      if (input.rdbuf()->in_avail() <= 0) guarded(nullptr, [&] { publish(); });
      const std::optional<std::string> body = read_message(input);
      if (!body) break;
      receive(Json::parse(*body, nullptr, /*allow_exceptions=*/false));
    }
    return is_shut_down_;
  }

 private:
  void send(Json message) {
    message["jsonrpc"] = "2.0";
    write_message(output_, message.dump(-1, ' ', false, Json::error_handler_t::replace));
  }

  void refuse(const Json& id, const Refusal& refusal) {
    send({{"id", id}, {"error", {{"code", refusal.code}, {"message", refusal.message}}}});
  }

  /// One message's failure must not end the session. Without an `id` to answer, it goes to the editor's log.
  void guarded(const Json& id, const std::function<void()>& action) {
    Refusal refusal{Refusal::internal_error};
    try {
      return action();
    } catch (const Refusal& stated) {
      refusal = stated;
    } catch (const Json::exception& error) {
      refusal = {Refusal::invalid_parameters, error.what()};
    } catch (const std::exception& error) {
      refusal.message = error.what();
    }
    if (!id.is_null()) return refuse(id, refusal);
    send({{"method", "window/logMessage"}, {"params", {{"type", 1}, {"message", refusal.message}}}});
  }

  void receive(const Json& message) {
    if (message.is_discarded()) return refuse(nullptr, {Refusal::parse_error, "the message is not JSON"});
    if (!message.is_object()) return refuse(nullptr, {Refusal::invalid_request, "the message is no object"});
    const Json id = message.value("id", Json());
    guarded(id, [&] {
      const std::string method = message.at("method");
      const Json parameters = message.value("params", Json());
      if (id.is_null()) return notice(method, parameters);
      send({{"id", id}, {"result", answer(method, parameters)}});
    });
  }

  Json answer(const std::string& method, const Json& parameters) {
    static const std::map<std::string, Json (Document::*)(const Json&)> queries{
        {"textDocument/hover", &Document::hover},
        {"textDocument/definition", &Document::definition},
        {"textDocument/inlayHint", &Document::hints},
        {"textDocument/completion", &Document::completions},
        {"textDocument/formatting", &Document::formatting}};
    if (is_shut_down_) throw Refusal{Refusal::invalid_request, "the server has been shut down"};
    if (method == "initialize") {
      is_initialized_ = true;
      return introduction();
    }
    if (!is_initialized_) throw Refusal{Refusal::not_initialized, "'initialize' comes first"};
    if (method == "shutdown") {
      is_shut_down_ = true;
      return nullptr;
    }
    if (!queries.contains(method)) throw Refusal{Refusal::unknown_method, method + " is not supported"};
    const auto document = documents_.find(parameters.at("textDocument").at("uri"));
    if (document == documents_.end()) throw Refusal{Refusal::invalid_parameters, "the document is not open"};
    return (document->second.*queries.at(method))(parameters);
  }

  void notice(const std::string& method, const Json& parameters) {
    has_exited_ = method == "exit";
    if (!method.starts_with("textDocument/did")) return;
    const std::string uri = parameters.at("textDocument").at("uri");
    changed_.insert(uri);
    if (method == "textDocument/didOpen") {
      documents_.insert_or_assign(uri, Document(uri, parameters.at("textDocument").at("text")));
    } else if (method == "textDocument/didChange") {
      for (const Json& change : parameters.at("contentChanges"))
        documents_.insert_or_assign(uri, Document(uri, change.at("text")));
    } else if (method == "textDocument/didClose") {
      documents_.erase(uri);
    } else if (method == "textDocument/didSave") {
      for (auto& [other, document] : documents_) {
        document.forget();
        changed_.insert(other);
      }
    }
  }

  void publish() {
    while (!changed_.empty()) {
      const std::string uri = changed_.extract(changed_.begin()).value();
      const Json found = documents_.contains(uri) ? documents_.at(uri).diagnostics() : Json::array();
      send({{"method", "textDocument/publishDiagnostics"},
            {"params", {{"uri", uri}, {"diagnostics", found}}}});
    }
  }

  std::ostream& output_;
  std::map<std::string, Document> documents_;
  /// Those whose diagnostics the editor has not been sent yet.
  std::set<std::string> changed_;
  bool is_initialized_ = false;
  bool is_shut_down_ = false;
  bool has_exited_ = false;
};

}  // namespace

bool serve(std::istream& input, std::ostream& output) { return Server(output).run(input); }

}  // namespace netrun::editor
