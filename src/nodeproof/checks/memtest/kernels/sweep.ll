; Verifies and writes a pattern: whole cache lines where the words allow, else word by word.
define void @$name(ptr %arguments, i64 %begin, i64 %end) {
entry:
$load_arguments
  %tally = alloca [$TALLY_FIELDS x i32], align 64
  %seen.at = alloca <8 x i64>, align 64
  %due.at = alloca <8 x i64>, align 64
  store <$TALLY_FIELDS x i32> zeroinitializer, ptr %tally, align 64
  %odd.start = or i64 %first, %start
  %odd.any = or i64 %odd.start, %gaps
  %odd = and i64 %odd.any, 3
  %aligned = icmp eq i64 %odd, 0
  %lines = select i1 $sparse, i1 false, i1 %aligned
  %end.of.lines = and i64 %end, -4
  %split = select i1 %lines, i64 %end.of.lines, i64 %begin
  br label %line

$line_loop

$word_loop

finish:
  br i1 $verifies, label %report, label %exit

report:
  %verified = sub i64 %word.item, %begin
  call void @merge(ptr %log, i64 %slot, ptr %tally, i64 %verified)
  br label %exit

exit:
  ret void
}
