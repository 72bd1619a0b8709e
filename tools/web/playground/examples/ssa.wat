;; WebAssembly has mutable locals. Lifting turns them into values, and
;; gives a block a parameter where two definitions of a live local meet.

(module
  (func $collatz (export "collatz") (param $n i32) (result i32)
    (local $steps i32)
    (loop $again
      (if (i32.and (local.get $n) (i32.const 1))
        (then (local.set $n
          (i32.add (i32.mul (local.get $n) (i32.const 3)) (i32.const 1))))
        (else (local.set $n
          (i32.shr_u (local.get $n) (i32.const 1)))))
      (local.set $steps (i32.add (local.get $steps) (i32.const 1)))
      (br_if $again (i32.gt_u (local.get $n) (i32.const 1))))
    (local.get $steps)))
