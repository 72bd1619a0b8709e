//! Plays the commands of one script.

use std::collections::HashMap;
use std::path::Path;

use irtool::internal::Stop;
use irtool::ir::Features;
use irtool::{ErrorKind, Level, Options, Pipeline};
use irtool_v8::Node;
use wast::lexer::Lexer;
use wast::parser::ParseBuffer;
use wast::token::Id;
use wast::{QuoteWat, QuoteWatTest, Wast, WastArg, WastDirective, WastExecute, WastRet};

use crate::engines::{Engine, Wasmtime};
use crate::skips;
use crate::values::{Value, matches};

/// What came of one command.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Held,
    Failed(String),
    NotRun(&'static str),
}

const NEEDS_NODE: Verdict = Verdict::NotRun("legacy exceptions need Node 24 on PATH");
const NO_ENGINE: Verdict =
    Verdict::NotRun("no engine runs custom descriptors; such modules are validated only");
const AFTER_FAILURE: Verdict = Verdict::NotRun("its module failed");
const ONLY_O0: Verdict =
    Verdict::NotRun("optimization may remove an unused import or a stack frame; use -O0");

const SPECTEST: &str = r#"(module
    (func (export "print"))
    (func (export "print_i32") (param i32))
    (func (export "print_i64") (param i64))
    (func (export "print_f32") (param f32))
    (func (export "print_f64") (param f64))
    (func (export "print_i32_f32") (param i32 f32))
    (func (export "print_f64_f64") (param f64 f64))
    (global (export "global_i32") i32 (i32.const 666))
    (global (export "global_i64") i64 (i64.const 666))
    (global (export "global_f32") f32 (f32.const 666.6))
    (global (export "global_f64") f64 (f64.const 666.6))
    (table (export "table") 10 20 funcref)
    (table (export "table64") i64 10 20 funcref)
    (memory (export "memory") 1 2)
    (memory (export "shared_memory") 1 2 shared))"#;

/// The line and the verdict of each command.
pub fn run(path: &Path, text: &str, options: &Options) -> Vec<(usize, Verdict)> {
    let play_on = |engine: &mut dyn Engine, has_legacy| {
        let script = Script {
            path,
            options,
            engine,
            has_legacy,
            next_id: 0,
            instances: HashMap::new(),
            definitions: HashMap::new(),
            missing: None,
        };
        script.play(text).unwrap_or_else(|error| {
            vec![(error.span().linecol_in(text).0 + 1, Verdict::Failed(error.message()))]
        })
    };
    let report = play_on(&mut Wasmtime::new(), false);
    if report.iter().any(|(_, verdict)| *verdict == NEEDS_NODE)
        && let Ok(mut node) = Node::start()
    {
        return play_on(&mut node, true);
    }
    report
}

/// A step's result, or the verdict on each command that depends on it.
type Step<T> = Result<T, Verdict>;

struct Script<'a> {
    path: &'a Path,
    options: &'a Options,
    engine: &'a mut dyn Engine,
    has_legacy: bool,
    next_id: usize,
    /// By name; the latest is also under the empty name.
    instances: HashMap<String, Step<usize>>,
    definitions: HashMap<String, Step<Vec<u8>>>,
    /// Why an instance that was to be registered does not exist.
    missing: Option<Verdict>,
}

fn failed(problem: impl ToString) -> Verdict {
    Verdict::Failed(problem.to_string())
}

fn remember<T: Clone>(map: &mut HashMap<String, Step<T>>, name: Option<Id<'_>>, step: &Step<T>) {
    let step = step
        .clone()
        .map_err(|verdict| if let Verdict::Failed(_) = verdict { AFTER_FAILURE } else { verdict });
    for name in name.map(|id| id.name()).into_iter().chain([""]) {
        map.insert(name.to_owned(), step.clone());
    }
}

fn recall<T: Clone>(map: &HashMap<String, Step<T>>, name: Option<Id<'_>>) -> Step<T> {
    map.get(name.map_or("", |id| id.name()))
        .cloned()
        .unwrap_or_else(|| Err(failed("no such module")))
}

fn expect_stop<T>(
    outcome: Result<T, Stop>,
    wanted: &str,
    is_wanted: impl Fn(&Stop) -> bool,
) -> Step<()> {
    match outcome {
        Err(stop) if is_wanted(&stop) => Ok(()),
        Err(stop) => Err(failed(format!("expected {wanted}, got {stop}"))),
        Ok(_) => Err(failed(format!("expected {wanted}, got a result"))),
    }
}

impl Script<'_> {
    fn play(mut self, text: &str) -> Result<Vec<(usize, Verdict)>, wast::Error> {
        let spectest = wat::parse_str(SPECTEST).expect("it is well formed");
        let id = self.instantiate(&spectest).expect("it imports nothing");
        self.engine.register(id, "spectest").expect("the engine is running");

        let mut lexer = Lexer::new(text);
        lexer.allow_confusing_unicode(true);
        let buffer = ParseBuffer::new_with_lexer(lexer)?;
        let line_starts: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let play = |directive: WastDirective<'_>| {
            let line = 1 + line_starts.partition_point(|&at| at < directive.span().offset());
            (line, self.command(directive).err().unwrap_or(Verdict::Held))
        };
        Ok(wast::parser::parse::<Wast<'_>>(&buffer)?.directives.into_iter().map(play).collect())
    }

    fn command(&mut self, directive: WastDirective<'_>) -> Step<()> {
        use WastDirective::*;
        match directive {
            Module(module) => {
                let name = module.name();
                let binary = self.optimize(module);
                self.define_instance(name, binary)
            }
            ModuleDefinition(module) => {
                let name = module.name();
                let binary = self.optimize(module);
                remember(&mut self.definitions, name, &binary);
                binary.map(drop)
            }
            ModuleInstance { instance, module, .. } => {
                self.define_instance(instance, recall(&self.definitions, module))
            }
            Register { name, module, .. } => {
                let id = recall(&self.instances, module)
                    .inspect_err(|why| self.missing = Some(why.clone()))?;
                self.engine.register(id, name).map_err(failed)
            }
            Invoke(invoke) => self.execute(WastExecute::Invoke(invoke))?.map(drop).map_err(failed),
            AssertReturn { exec, results, .. } => {
                let found = self.execute(exec)?.map_err(failed)?;
                let is_match = |(wanted, &found): (&WastRet<'_>, &Value)| matches!(wanted, WastRet::Core(wanted) if matches(wanted, found));
                let holds =
                    results.len() == found.len() && results.iter().zip(&found).all(is_match);
                if holds {
                    Ok(())
                } else {
                    Err(failed(format!("expected {results:?}, got {found:?}")))
                }
            }
            AssertTrap { exec, .. } => {
                expect_stop(self.execute(exec)?, "a trap", |stop| *stop == Stop::Trap)
            }
            AssertException { exec, .. } => {
                expect_stop(self.execute(exec)?, "an exception", |stop| {
                    matches!(stop, Stop::Throw(_))
                })
            }
            AssertExhaustion { .. } | AssertUnlinkable { .. }
                if self.options.level != Level::O0 =>
            {
                Err(ONLY_O0)
            }
            AssertExhaustion { call, .. } => {
                expect_stop(self.execute(WastExecute::Invoke(call))?, "a stack overflow", |stop| {
                    *stop == Stop::Overflow
                })
            }
            AssertUnlinkable { module, .. } => {
                expect_stop(self.execute(WastExecute::Wat(module))?, "a link error", |stop| {
                    matches!(stop, Stop::Refused(_))
                })
            }
            AssertMalformed { module, message, .. } | AssertInvalid { module, message, .. } => {
                self.refuse(module, message)
            }
            AssertMalformedCustom { .. } | AssertInvalidCustom { .. } => {
                Err(Verdict::NotRun("a bad custom section does not make a module invalid"))
            }
            AssertSuspension { .. } | Thread(_) | Wait { .. } => {
                Err(Verdict::NotRun("it needs several threads or stacks"))
            }
        }
    }

    /// Takes the steps one by one, since `irtool::optimize` hands back the input where that is smaller.
    fn optimize(&self, mut module: QuoteWat<'_>) -> Step<Vec<u8>> {
        let mut pipeline = Pipeline::new(self.options);
        let mut module = pipeline.read(&module.encode().map_err(failed)?).map_err(|error| {
            skips::why_refused(&error.message).map_or_else(|| failed(error), Verdict::NotRun)
        })?;
        let features = module.features;
        pipeline.optimize(&mut module).map_err(failed)?;
        let output = pipeline.write(module).map_err(failed)?;
        match features {
            _ if features.contains(Features::CUSTOM_DESCRIPTORS) => Err(NO_ENGINE),
            _ if features.contains(Features::LEGACY_EXCEPTIONS) && !self.has_legacy => {
                Err(NEEDS_NODE)
            }
            _ => Ok(output.bytes),
        }
    }

    fn refuse(&self, mut module: QuoteWat<'_>, message: &str) -> Step<()> {
        let Ok(QuoteWatTest::Binary(input) | QuoteWatTest::Text(input)) = module.to_test() else {
            return Err(Verdict::NotRun("the script's own parser refuses the module"));
        };
        match Pipeline::new(self.options).read(&input) {
            Err(error) if error.kind == ErrorKind::Internal => Err(failed(error)),
            Err(_) => Ok(()),
            Ok(module) => {
                let needs_descriptors = module.features.contains(Features::CUSTOM_DESCRIPTORS);
                let excuse = skips::why_accepted(self.path, message, needs_descriptors);
                Err(excuse.map_or_else(
                    || failed(format!("accepted a module with {message:?}")),
                    Verdict::NotRun,
                ))
            }
        }
    }

    fn instantiate(&mut self, binary: &[u8]) -> Result<usize, Stop> {
        self.next_id += 1;
        self.engine.instantiate(self.next_id, binary).map(|()| self.next_id)
    }

    fn define_instance(&mut self, name: Option<Id<'_>>, binary: Step<Vec<u8>>) -> Step<()> {
        let instance = binary.and_then(|binary| {
            self.instantiate(&binary).map_err(|stop| match (&stop, &self.missing) {
                (Stop::Refused(reason), Some(why)) if reason.contains("import") => why.clone(),
                _ => failed(stop),
            })
        });
        remember(&mut self.instances, name, &instance);
        instance.map(drop)
    }

    fn execute(&mut self, exec: WastExecute<'_>) -> Step<Result<Vec<Value>, Stop>> {
        Ok(match exec {
            WastExecute::Invoke(invoke) => {
                let args = invoke.args.iter().filter_map(|arg| match arg {
                    WastArg::Core(arg) => Some(arg),
                    _ => None,
                });
                let args: Vec<_> = args.collect();
                self.engine.call(recall(&self.instances, invoke.module)?, invoke.name, &args)
            }
            WastExecute::Get { module, global, .. } => {
                self.engine.call(recall(&self.instances, module)?, global, &[])
            }
            WastExecute::Wat(module) => {
                let binary = self.optimize(QuoteWat::Wat(module))?;
                self.instantiate(&binary).map(|_| Vec::new())
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_true_assertions_from_false_ones() {
        let script = r#"(module (func (export "div") (param i32) (result i32) (i32.div_u (i32.const 6) (local.get 0))))
            (assert_return (invoke "div" (i32.const 2)) (i32.const 3))
            (assert_trap (invoke "div" (i32.const 0)) "divide by zero")
            (assert_invalid (module (func (result i32))) "type mismatch")
            (assert_return (invoke "div" (i32.const 2)) (i32.const 4))
            (assert_trap (invoke "div" (i32.const 1)) "divide by zero")
            (assert_invalid (module (func)) "type mismatch")"#;
        let report = run(Path::new("test.wast"), script, &Options::new(Level::Oz));
        let failures = report.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Failed(_)));
        assert_eq!(failures.map(|&(line, _)| line).collect::<Vec<_>>(), [5, 6, 7]);
        assert!(report[..4].iter().all(|(_, verdict)| *verdict == Verdict::Held));
    }
}
