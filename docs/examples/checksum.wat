;; Adler-32 of a buffer, written the way a compiler writes it with optimization off.
(module
  (memory (export "memory") 1)
  (global $tracing i32 (i32.const 0))
  (global $steps (mut i32) (i32.const 0))

  (func $reduce (param $x i32) (result i32)
    (i32.rem_u (local.get $x) (i32.sub (i32.const 65536) (i32.const 15))))

  (func $trace
    (global.set $steps (i32.add (global.get $steps) (i32.const 1))))

  (func (export "adler32") (param $start i32) (param $length i32) (result i32)
    (local $low i32) (local $high i32) (local $i i32) (local $byte i32) (local $result i32)
    (local.set $low (i32.const 1))
    (local.set $high (i32.const 0))
    (local.set $i (i32.const 0))
    (block $done
      (loop $next
        (br_if $done (i32.eqz (i32.lt_u (local.get $i) (local.get $length))))
        (if (global.get $tracing) (then (call $trace)))
        (local.set $byte (i32.load8_u (i32.add (local.get $start) (local.get $i))))
        (local.set $byte (i32.and (local.get $byte) (i32.const 255)))
        (local.set $low (call $reduce (i32.add (local.get $low) (local.get $byte))))
        (local.set $high (call $reduce (i32.add (local.get $high) (local.get $low))))
        (local.set $i (i32.add (local.get $i) (i32.const 1)))
        (br $next)))
    (local.set $result (i32.or (i32.mul (local.get $high) (i32.const 65536)) (local.get $low)))
    (return (local.get $result))))
