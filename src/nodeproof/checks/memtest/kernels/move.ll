; Copies `count` words, rotated up, two at a time and past the cache.
define void @move(ptr %arguments, i64 %begin, i64 %end) {
entry:
$load_arguments
  br label %loop

loop:
  %item = phi i64 [%begin, %entry], [%next, %loop]
  %wraps = icmp ult i64 %item, %rotation
  %lap = select i1 %wraps, i64 %count, i64 0
  %shifted = sub i64 %item, %rotation
  %within = add i64 %shifted, %lap
  %from = add i64 %source, %within
  %to = add i64 %target, %item
  %from.at = getelementptr <2 x i64>, ptr %data, i64 %from
  %to.at = getelementptr <2 x i64>, ptr %data, i64 %to
  %pair = load volatile <4 x i64>, ptr %from.at, align 32
  store <4 x i64> %pair, ptr %to.at, align 32, !nontemporal !{i32 1}
  %next = add i64 %item, 2
  %more = icmp ult i64 %next, %end
  br i1 %more, label %loop, label %exit

exit:
  ret void
}
