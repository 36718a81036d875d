; The textbook sum: an atomic add for each element.
define void @naive(ptr %arguments, i64 %begin, i64 %end) {
entry:
$arguments
  %counter = getelementptr [2 x i64], ptr %totals, i64 %run
  %last = call i64 @llvm.umin.i64(i64 %end, i64 %count)
  br label %loop

loop:
  %item = phi i64 [%begin, %entry], [%next, %body]
  %more = icmp ult i64 %item, %last
  br i1 %more, label %body, label %exit

body:
  %at = getelementptr $element, ptr %data, i64 %item
  %seen = load $element, ptr %at
  %wide = $widen $element %seen to i64
  atomicrmw add ptr %counter, i64 %wide monotonic
  %next = add i64 %item, 1
  br label %loop

exit:
  ret void
}
