@routines = internal constant [$routine_count x ptr] [$routines]

; For each vector of events, runs the table's steps up to one that has no rows.
define void @evaluate(ptr %arguments, i64 %begin, i64 %end) nounwind {
entry:
$load_arguments
  %scratch = alloca [$scratch_numbers x $vector], align 64
  br label %start

start:
  %item = phi i64 [%begin, %entry], [%next, %finish]
  %events = getelementptr [$numbers x $vector], ptr %momenta, i64 %item
$scaled_momenta
  br label %fetch

fetch:
  %step = phi ptr [%table, %start], [%following, %run]
  %count.at = getelementptr i32, ptr %step, i64 1
  %count = load i32, ptr %count.at
  %done = icmp eq i32 %count, 0
  br i1 %done, label %finish, label %run

run:
  %number = load i32, ptr %step
  %routine.at = getelementptr ptr, ptr @routines, i32 %number
  %routine = load ptr, ptr %routine.at
  %rows = getelementptr i32, ptr %step, i64 2
  %following = call ptr %routine(ptr %scratch, ptr %rows, i32 %count)
  br label %fetch

finish:
  %result.at = getelementptr $vector, ptr %scratch, i64 $result_address
  %result = load $vector, ptr %result.at
  %value = getelementptr $vector, ptr %values, i64 %item
  store $vector %result, ptr %value
  %next = add i64 %item, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %start, label %exit

exit:
  ret void
}
