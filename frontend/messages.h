#pragma once

#include <string_view>

// Every message of the frontend, apart from the assertions in the library. The file tests read this header,
// and fail if none of them produces one of these texts.

namespace netrun::frontend::message {

using Text = std::string_view;

// Text and syntax.
constexpr Text stray_character = "unexpected character {}";
constexpr Text curly_quote = "a curly quote cannot open a string; use a straight double quote";
constexpr Text single_quote = "strings are written in double quotes";
constexpr Text odd_space = "{} stands where a plain space belongs";
constexpr Text open_string = "this string is never closed";
constexpr Text unknown_escape = "a backslash in a string goes before n, t, a quote or a backslash, not '{}'";
constexpr Text open_bracket = "this '{}' is never closed";
constexpr Text stray_bracket = "this '{}' closes nothing";
constexpr Text unexpected_token = "did not expect {} here";
constexpr Text expected_token = "expected {}, but found {}";
constexpr Text no_jumps =
    "there is no '{}'; use 'if', or end a loop by its condition, as in 'for … while condition'";
constexpr Text bare_expression = "an expression alone is not a statement; give its value a name with '='";
constexpr Text element_assignment = "tensors never change; the left of a formula has index names only";
constexpr Text too_deep = "this is nested too deeply, past the limit of {} rules of the grammar";
constexpr Text large_number = "the number {} is too large";
constexpr Text pipe_meets_operator = "a pipe and another operator need parentheses to meet";
constexpr Text pipe_target = "a pipe must lead to a layer or a call, as in 'x |> f' or 'x |> f(a)'";
constexpr Text reduction_form = "indices follow the one argument of sum, mean, max, min, prod, any or all";
constexpr Text lone_generator = "a 'for' inside a call must follow its only argument";
constexpr Text positional_after_keyword = "an argument without a name cannot follow one with a name";
constexpr Text repeated_parameter = "there are two parameters named '{}'";
constexpr Text misplaced_star = "'*' spreads a list only inside a list, a call or a subscript";
constexpr Text two_stars = "only one name in a list can have a '*'";

// Names and declarations.
constexpr Text unknown_name = "nothing is named '{}'";
constexpr Text hidden_name = "a layer cannot see '{}', which is a variable of its file";
constexpr Text unknown_member = "{} has no member '{}'";
constexpr Text redeclared = "'{}' is already declared";
constexpr Text rebound_constant = "'{}' is declared with const or dim, so it cannot be rebound";
constexpr Text nested_declaration = "'{}' cannot be declared inside a layer";
constexpr Text imported_declaration = "an imported file cannot declare '{}'";
constexpr Text tensor_constant = "a const holds a build-time value, not a tensor";
constexpr Text dimension_range = "a dimension needs a range with 0 <= low <= high, not {}..{}";
constexpr Text incomplete_input = "an input needs a type and a shape, as in f32[batch, 3]";
constexpr Text repeated_port = "there is already an input or output named '{}'";
constexpr Text no_output = "the script has no output";
constexpr Text unknown_precision = "the precision is f32, tf32, f16, bf16, int8 or fp8, not '{}'";
constexpr Text late_precision = "'precision' is stated once, before any operation on tensors";
constexpr Text untyped_output = "the output '{}' needs a stated type, since it has none without 'precision'";
constexpr Text import_cycle = "'{}' imports itself, directly or through other files";
constexpr Text unknown_setting = "the script has no setting '{}'";
constexpr Text wrong_setting = "the setting '{}' needs {}, but was given '{}'";

// Attributes.
constexpr Text unknown_attribute = "there is no attribute @{}";
constexpr Text misplaced_attribute = "@{} does not apply to {}";
constexpr Text repeated_attribute = "@{} is given twice";
constexpr Text attribute_arguments = "@{} takes {}";
constexpr Text attribute_keyword = "an attribute takes its arguments by position";
constexpr Text tune_range = "@tune has {}, which is outside the range {}..{}";
constexpr Text tune_count =
    "@tune lists pair up by position, but this has {} values and an earlier one has {}";
constexpr Text unsuitable_format = "the format {} does not suit {}";
constexpr Text empty_range = "@{} runs from {} down to {}";
constexpr Text range_target = "@range applies to one float tensor, not {}";
constexpr Text second_range = "this tensor already has the range {} to {}";
constexpr Text broadcast_scalar = "@broadcast needs a batch axis, which {} lacks";
constexpr Text values_target =
    "@values needs an i32 or i64 scalar or vector of up to {} elements and no batch, not {}";
constexpr Text values_count = "@values has {} bounds for {}";
constexpr Text values_range = "@values has {}..{}, which {} cannot hold";
constexpr Text label_count = "there are {} labels, which is not the last extent of {}";

// Statements and calls.
constexpr Text wrong_value = "{} must be {}, but is {}";
constexpr Text unpack_count = "cannot unpack {} values into {} names";
constexpr Text stray_return = "'return' belongs inside a layer";
constexpr Text missing_return = "the layer '{}' ends without returning a value";
constexpr Text failed_assertion = "this assertion does not hold";
constexpr Text not_callable = "{} cannot be called";
constexpr Text extra_arguments = "'{}' takes at most {} arguments, but was given {}";
constexpr Text unknown_keyword = "'{}' has no parameter '{}'";
constexpr Text repeated_argument = "'{}' was given '{}' twice";
constexpr Text missing_argument = "'{}' needs the argument '{}'";
constexpr Text positional_axes = "'{}' takes its axes by name only";
constexpr Text pattern_form = "a pattern lists its extents one by one";
constexpr Text pattern_type = "{} must have the type {}, but is {}";
constexpr Text pattern_shape = "{} must have the shape {}, but is {}";

// Limits.
constexpr Text endless_loop = "gave up after {} {}; does this loop ever end?";
constexpr Text endless_calls =
    "calls are nested too deeply, past the limit of {}; does a layer call itself without end?";
constexpr Text past_limit = "{} is past the limit of {} {}";
constexpr Text many_errors = "stopping here, since an error has occurred {} times";
constexpr Text confined_cuda = "a confined script cannot hold CUDA text, which could read any file or memory";

// Control flow and extents that only the run decides.
constexpr Text conditional_declaration =
    "'{}' cannot be declared inside a branch or a loop that the run decides";
constexpr Text branch_values =
    "{} is {} on one side of this 'if' and {} on the other, and the run decides which";
constexpr Text branch_in_formula =
    "a branch or a loop that the run decides cannot make tensors inside a formula";
constexpr Text partial_return =
    "one side of this 'if' returns, so the other must too, in it or right after it";
constexpr Text return_in_loop = "a loop that the run decides cannot 'return'; end it with 'while'";
constexpr Text carried_value = "'{}' must keep its type and shape in this loop, but goes from {} to {}";
constexpr Text stack_usage = "the loop can only add one tensor to '{}' in each round, and cannot read it";
constexpr Text unbounded_stack = "the loop adds to '{}', so its rounds need an upper bound";
constexpr Text ragged_stack = "the items of '{}' need one shape, but {} depends on the round's data";
constexpr Text extent_from_data = "the data of {} is not known when shapes are set, so it gives no extents";
constexpr Text measure_in_formula = "an extent cannot be taken from data inside a formula";
constexpr Text measure_limit = "this extent is above its limit of {}";
constexpr Text mask_extent = "the mask has an extent of {} for an axis of {}";
constexpr Text alias_mismatch = "the output is {}, so it cannot update the input '{}', which is {}";
constexpr Text alias_attributes =
    "@alias needs plain ports in the linear format, and one output for each input";
constexpr Text measured_format = "an output whose extents depend on data has the linear format";

// Plugins.
constexpr Text result_default = "an output of a plugin has no default";
constexpr Text result_count = "the plugin '{}' declares {} outputs, but its body returns {}";
constexpr Text incomplete_result = "the output '{}' needs a type and a shape, as in f32[n, 3]";
constexpr Text unsupported_type = "the @supports of '{}' has no type for '{}', which is {}";
constexpr Text launch_arguments = "'cuda' takes grid and block, and perhaps shared and workspace, by name";
constexpr Text body_stands_in = "{} has no CUDA text and is not registered, so its body will run";

// Operations.
constexpr Text wrong_operands = "'{}' does not apply to {}";
constexpr Text no_common_type = "no integer type holds both {} and {}; cast one of them";
constexpr Text literal_range = "{} does not fit in {}";
constexpr Text division_by_zero = "division by zero";
constexpr Text integer_overflow = "the result does not fit in a 64-bit integer";
constexpr Text negative_power =
    "an integer's exponent cannot be negative; write the base as a float, as in '2.0 ** -i'";
constexpr Text negative_shift = "a shift count cannot be negative";
constexpr Text tensor_logic = "'{}' takes single truth values, not {}";
constexpr Text broadcast = "the shapes {} and {} do not broadcast";
constexpr Text negative_extent = "an extent cannot be negative, but this is {}";
constexpr Text index_range = "index {} is out of range for a length of {}";
constexpr Text subscript_count = "{} subscripts are too many for {}";
constexpr Text tuple_subscript =
    "write 'x[a, b]' for one subscript on each axis, or 'x[[a, b]]' to pick from the first";
constexpr Text two_ellipses = "a subscript can have only one '...'";
constexpr Text zero_step = "a step cannot be 0";
constexpr Text negative_bound = "only a build-time negative index counts from the end, and {} is not one";
constexpr Text axis_range = "there is no axis {} among {} axes";
constexpr Text reshape_size = "cannot reshape {} to {}";
constexpr Text ragged_list = "the lists of a tensor must have equal lengths at each depth";

// Formulas.
constexpr Text stale_index = "the index '{}' needs a fresh name, since that one already holds {}";
constexpr Text unbounded_index = "the index '{}' has no range";
constexpr Text index_disagreement = "the index '{}' subscripts axes of {} and of {}";
constexpr Text dependent_range = "the range of '{}' cannot depend on another index";
constexpr Text partial_read = "with an index, {} needs one integer subscript for each axis";
constexpr Text loose_index = "a tensor cannot depend on the index '{}' of an enclosing formula";

// Weights.
constexpr Text missing_weight = "{} has no tensor '{}'";
constexpr Text weight_shape = "the weight '{}' has the shape {}, but {} is needed here";
constexpr Text random_shape = "'{}' needs a shape, since the weights are random";
constexpr Text override_count = "--weights replaces the script's one 'weights' declaration, but it has {}";
constexpr Text unread_weights = "the script never reads {} of the float tensors in {}: {}";

}  // namespace netrun::frontend::message
