; Each load gives the next one's line, so none can overlap. The sum proves the walk.
define void @chase(ptr %arguments, i64 %begin, i64 %end) {
entry:
$load_arguments
  br label %loop

loop:
  %step = phi i64 [0, %entry], [%next, %loop]
  %last = phi i64 [0, %entry], [%value, %loop]
  %total = phi i64 [0, %entry], [%total.new, %loop]
  %line = and i64 %last, %mask
  %at = getelementptr [16 x i64], ptr %lines, i64 %line
  %value = load volatile i64, ptr %at
  %total.new = add i64 %total, %value
  %next = add i64 %step, 1
  %more = icmp ult i64 %next, %steps
  br i1 %more, label %loop, label %exit

exit:
  store i64 %total.new, ptr %sum
  ret void
}
