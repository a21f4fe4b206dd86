;; Turns the inline text back into the module's bytes. A cold JavaScript loop takes 3 ms over this.
;;
;; Base64 hides repeats from gzip, and made the package 15 KB larger on the wire. So build.mjs ranks the bytes by
;; how often they occur, and spells each rank in the 92 symbols from `#` (35) to `~`: one symbol below 90, else two.
;;
;; Memory holds the byte of each rank from 0, and the text from 256, which the bytes overwrite.
(module
  (import "js" "memory" (memory 1))
  (func (export "decode") (param $end i32)
    (local $from i32) (local $to i32) (local $rank i32)
    (local.set $from (local.tee $to (i32.const 256)))
    (loop $next
      (local.set $rank (i32.sub (i32.load8_u (local.get $from)) (i32.const 35)))
      (if (i32.ge_u (local.get $rank) (i32.const 90))
        (then
          (local.set $from (i32.add (local.get $from) (i32.const 1)))
          (local.set $rank
            (i32.add
              (i32.add (i32.const 90) (i32.mul (i32.sub (local.get $rank) (i32.const 90)) (i32.const 92)))
              (i32.sub (i32.load8_u (local.get $from)) (i32.const 35))))))
      (i32.store8 (local.get $to) (i32.load8_u (local.get $rank)))
      (local.set $from (i32.add (local.get $from) (i32.const 1)))
      (br_if $next (i32.lt_u (local.tee $to (i32.add (local.get $to) (i32.const 1))) (local.get $end))))))
