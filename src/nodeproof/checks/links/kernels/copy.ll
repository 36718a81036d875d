; Copies past the cache, so that the bytes cross the link and reach memory.
define void @copy(ptr %arguments, i64 %begin, i64 %end) {
entry:
$load_arguments
  br label %loop

loop:
  %item = phi i64 [%begin, %entry], [%next, %loop]
  %place = add i64 %first, %item
  %from = getelementptr <2 x i64>, ptr %source, i64 %place
  %to = getelementptr <2 x i64>, ptr %target, i64 %place
  %ahead = getelementptr i8, ptr %from, i64 2048
  call void @llvm.prefetch.p0(ptr %ahead, i32 0, i32 3, i32 1)
  %word = load volatile <2 x i64>, ptr %from, align 16
  store volatile <2 x i64> %word, ptr %to, align 16, !nontemporal !{i32 1}
  %next = add i64 %item, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %loop, label %exit

exit:
  ret void
}
