// The syntax of .net scripts. Between lexer and parser, a filter (frontend/parser/tokens.cpp) drops the newlines
// that continue a statement and leaves exactly one END after each, so SLL prediction is enough.
grammar Net;

script: statement* EOF;
block: '{' statement* '}';
statement: (declaration | action) END;

// The text of a setting from the command line.
setting: expression END EOF;

declaration
  : 'const' name '=' expression attribute*                                          # constant
  | 'dim' name 'in' operation '..' operation attribute*                             # dimension
  | 'input' name ':' pattern attribute*                                             # input
  | 'output' name (':' pattern)? '=' expression attribute*                          # output
  | 'weights' name '=' expression attribute*                                        # weights
  | 'precision' name                                                                # precision
  | 'import' STRING ('as' name)?                                                    # importFile
  | 'layer' name parameters attribute* ('=' expressions attribute* | block)         # layer
  | 'plugin' name parameters '->' parameter (',' parameter)* attribute* pluginBody? # plugin
  ;

parameters: '(' (parameter (',' parameter)* ','?)? ')';
parameter: name (':' pattern)? ('=' expression)?;
pattern: name list? | list;
attribute: '@' name ('(' arguments? ')')?;
pluginBody: '{' (kernel | statement)* '}';
kernel: 'cuda' '(' arguments? ')' STRING END;

action
  : targets '=' expressions attribute*                         # assignment
  | name UPDATE expression attribute*                          # update
  | name '[' indices? ']' '=' expression attribute*            # formula
  | branch                                                     # ifElse
  | 'for' targets 'in' expressions ('while' expression)? block # forLoop
  | 'while' expression block                                   # whileLoop
  | 'assert' expression (',' expression)?                      # assertion
  | 'return' expressions attribute*                            # result
  ;

branch: 'if' expression block ('else' (branch | block))?;
targets: target (',' target)*;
target: star='*'? name | '(' targets ')' | '[' targets ']';
indices: index (',' index)*;
index: star='*'? name ('<' operation)?;

expressions: expression (',' expression)*;
expression: conditional ('|>' conditional)*;
conditional: operation ('if' operation 'else' conditional)?;

// From the tightest binding to the loosest, as in Python.
operation
  : primary                                                 # operand
  | <assoc=right> operation op='**' operation               # binary
  | op=('-' | '+' | '~') operation                          # unary
  | operation op=('*' | '/' | '//' | '%') operation         # binary
  | operation op=('+' | '-') operation                      # binary
  | operation op=('<<' | '>>') operation                    # binary
  | operation op='&' operation                              # binary
  | operation op='^' operation                              # binary
  | operation op='|' operation                              # binary
  | operation comparator operation                          # comparison
  | op='not' operation                                      # unary
  | operation op='and' operation                            # binary
  | operation op='or' operation                             # binary
  ;

comparator: '<' | '<=' | '>' | '>=' | '==' | '!=' | 'in' | 'not' 'in' | 'is' 'not'?;

primary: atom suffix*;
atom: name | INTEGER | FLOAT | STRING | word=('true' | 'false' | 'none') | list | group;
group: '(' element (',' element)* comma=','? ')';
list: '[' (element (clauses | (',' element)* ','?))? ']';
element: star='*'? expression;
clauses: forClause (forClause | ifClause)*;
forClause: 'for' targets 'in' operation ('|>' operation)*;
ifClause: 'if' operation;

suffix
  : '.' (name | keyword)                            # member
  | '[' subscript (',' subscript)* ','? ']'         # subscripts
  | '(' (arguments (clauses | 'for' indices)?)? ')' # call
  ;

subscript: element slice? | slice | ellipsis='...';
slice: ':' upper=expression? (':' step=expression?)?;
arguments: argument (',' argument)* ','?;
argument: name '=' expression | element;

// Declaration words are ordinary names anywhere but at the start of a declaration.
name
  : NAME | 'const' | 'dim' | 'input' | 'output' | 'weights' | 'precision' | 'import' | 'as' | 'layer'
  | 'plugin' | 'cuda'
  ;

keyword
  : 'if' | 'else' | 'for' | 'in' | 'is' | 'while' | 'assert' | 'return' | 'and' | 'or' | 'not' | 'true'
  | 'false' | 'none'
  ;

UPDATE: ('+' | '-' | '*' | '/' | '//' | '%' | '**' | '&' | '|' | '^' | '<<' | '>>') '=';
NAME: [a-zA-Z_] [a-zA-Z_0-9]*;
INTEGER: DIGITS;
FLOAT: DIGITS? '.' DIGITS EXPONENT? | DIGITS EXPONENT;
STRING: '"""' .*? '"""' | '"' CHARACTER* '"';
END: '\n' | ';';
SPACE: ([ \t]+ | '#' ~'\n'*) -> skip;

// The filter reports these two.
OPEN_STRING: '"""' | '"' CHARACTER*;
STRAY: .;

fragment DIGITS: [0-9]+ ('_' [0-9]+)*;
fragment EXPONENT: [eE] [+-]? [0-9]+;
fragment CHARACTER: ~["\\\n] | '\\' ~'\n';
