define void @evaluate(ptr %arguments, i64 %begin, i64 %end) nounwind {
entry:
$load_arguments
  br label %loop

loop:
  %item = phi i64 [%begin, %entry], [%next, %loop]
  %events = getelementptr [$numbers x $vector], ptr %momenta, i64 %item
  %value = getelementptr $vector, ptr %values, i64 %item
$body
  %next = add i64 %item, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %loop, label %exit

exit:
  ret void
}
