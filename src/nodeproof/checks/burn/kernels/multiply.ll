; An item is one tile of $rows rows by two vectors, whose sums stay in registers.
; engines.py describes the layout.
define void @multiply(ptr %arguments, i64 %begin, i64 %end) "min-legal-vector-width"="512" {
entry:
$load_arguments
  %tiles = udiv i64 %side, $rows
  br label %tile

tile:
  %item = phi i64 [%begin, %entry], [%next, %finish]
  %a.panel = urem i64 %item, %tiles
  %b.panel = udiv i64 %item, %tiles
  %a.start = mul i64 %a.panel, %depth
  %b.start = mul i64 %b.panel, %depth
  br label %step

step:
  %k = phi i64 [0, %tile], [%k.next, %step]
$sums
  %a.row = add i64 %a.start, %k
  %b.row = add i64 %b.start, %k
  %a.at = getelementptr [$rows x $real], ptr %a, i64 %a.row
  %b.at0 = getelementptr [2 x $vector], ptr %b, i64 %b.row, i64 0
  %b.at1 = getelementptr [2 x $vector], ptr %b, i64 %b.row, i64 1
  %b0 = load $vector, ptr %b.at0
  %b1 = load $vector, ptr %b.at1
$products
  %k.next = add i64 %k, 1
  %deeper = icmp ult i64 %k.next, %depth
  br i1 %deeper, label %step, label %finish

finish:
  %c.at = getelementptr [$rows x [2 x $vector]], ptr %c, i64 %item
$stores
  %next = add i64 %item, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %tile, label %exit

exit:
  ret void
}
