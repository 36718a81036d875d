; Runs one formula for each of the table's next rows, and returns where they end.
define internal ptr @routine$number(ptr %scratch, ptr %first, i32 %count) noinline nounwind {
entry:
  br label %loop

loop:
  %row = phi ptr [%first, %entry], [%next, %loop]
  %left = phi i32 [%count, %entry], [%fewer, %loop]
$body
  %next = getelementptr i32, ptr %row, i64 $columns
  %fewer = sub i32 %left, 1
  %more = icmp ne i32 %fewer, 0
  br i1 %more, label %loop, label %exit

exit:
  ret ptr %next
}
