# Everything here is invented. A chapter is one fix; stories.py turns it into an agent's steps.

stories:
  - id: demo-money
    agent: claude
    model: claude-sonnet-4-5
    package: ledger
    nouns: [invoice, payment, refund, credit_note, tax_line, discount, statement, payout]
    goal: Move money in `ledger` from float to Decimal, so that totals match the bank to the cent.
    concepts:
      - Amounts are `Decimal`, rounded once a line with `ROUND_HALF_EVEN`.
      - The public API must keep its field names; the mobile app reads them.
    forced_off: [group:browser, group:office, section:Checking pages in a browser]
    chapters:
      - ask: Move invoice totals from float to Decimal; some are a cent off
        file: totals.py
        function: sum_lines
        old: return sum(float(line.amount) for line in lines)
        new: return sum((line.amount for line in lines), Decimal(0))
        error: "AssertionError: 1204.6999999999998 != Decimal('1204.70')"
        finding: Lines were converted to float before they were added up; they now stay Decimal.
      - file: tax.py
        function: apply_vat
        old: return round(net * rate, 2)
        new: return (net * rate).quantize(CENT, ROUND_HALF_EVEN)
        error: "TypeError: unsupported operand type(s) for *: 'decimal.Decimal' and 'float'"
        finding: VAT rates were float literals; they are Decimal now, and each line is rounded once.
      - ask: Careful with JPY and KWD, they don't have two decimal places. And the API's field names must not change.
        file: currency.py
        function: minor_unit
        old: return Decimal("0.01")
        new: return Decimal(1).scaleb(-EXPONENTS.get(code, 2))
        error: "AssertionError: Decimal('1200.00') is not a valid JPY amount"
        finding: Every currency was taken to have cents; the exponent now comes from ISO 4217.
      - file: refunds.py
        function: split_refund
        old: return [total / count] * count
        new: return allocate(total, count, unit=minor_unit(currency))
        error: "AssertionError: shares add up to Decimal('99.99'), not Decimal('100.00')"
        finding: An even split lost the remainder; the first shares now take one unit more.
      - file: api/serializers.py
        function: encode_amount
        old: return amount
        new: return format(amount, "f")
        error: "TypeError: Object of type Decimal is not JSON serializable"
        finding: Amounts go out as plain decimal strings, under the same field names.
      - ask: Good. Now the migration. Production has 4 million rows, so it can't lock the table.
        file: backfill.py
        function: copy_amounts
        old: rows.update(amount_exact=F("amount"))
        new: update_in_batches(rows, size=5_000, amount_exact=F("amount"))
        error: "OperationalError: canceling statement due to lock timeout"
        finding: One UPDATE held its locks too long; the backfill now runs 5,000 rows at a time.
      - file: reconcile.py
        function: match_statement
        old: return abs(entry.amount - total) < 0.011
        new: return entry.amount == total
        error: "AssertionError: INV-20418 matched two statement entries"
        finding: A one-cent tolerance had hidden the drift and caused double matches; it is gone.
      - file: exports/csv.py
        function: format_cell
        old: return str(value)
        new: return format(value, "f")
        error: "AssertionError: '1.2E+3' != '1200'"
        finding: Round amounts were exported in exponent form; the export now writes all digits.

  - id: demo-money-audit
    parent: demo-money
    agent: claude
    model: claude-haiku-4-5
    package: ledger
    nouns: [report, balance, forecast, ageing_bucket, write_off]
    goal: Find and fix what still uses float under `ledger/reports`.
    concepts: [Reports may round only when they are displayed.]
    chapters:
      - ask: Find and fix any float that is left under ledger/reports
        file: reports/ageing.py
        function: overdue_total
        old: total = 0.0
        new: total = Decimal(0)
        error: "TypeError: unsupported operand type(s) for +=: 'float' and 'decimal.Decimal'"
        finding: The ageing report's accumulator was the only float left.

  - id: demo-webhooks
    agent: codex
    model: gpt-5.1-codex
    package: courier
    nouns: [delivery, endpoint, attempt, signature, subscription, event, backlog]
    goal: Stop `courier` from delivering a webhook twice.
    concepts:
      - Delivery is at least once; receivers tell repeats by `Idempotency-Key`.
      - Workers claim rows from PostgreSQL; there is no broker.
    "off": [group:browser, group:tracker, tool:WebFetch]
    chapters:
      - ask: Find out why some webhooks are delivered twice under load, and fix it
        file: queue.py
        function: claim_batch
        old: return due.order_by("due_at")[:limit]
        new: return due.select_for_update(skip_locked=True).order_by("due_at")[:limit]
        error: "AssertionError: delivery 8812 was claimed by worker-1 and worker-3"
        finding: Two workers could read the same due rows; a claim now skips locked rows.
      - file: lease.py
        function: lease_length
        old: return timedelta(seconds=10)
        new: return timedelta(seconds=endpoint.timeout + 15)
        error: "LeaseExpired: delivery 9107 was still in flight after 10.0 s"
        finding: The lease was shorter than a slow endpoint's time-out; it now outlasts it.
      - ask: Retries should reuse the idempotency key too. Don't add a dependency.
        file: sender.py
        function: idempotency_key
        old: return uuid4().hex
        new: return f"{delivery.event_id}-{delivery.endpoint_id}"
        error: "AssertionError: attempts 1 and 2 carry different Idempotency-Key headers"
        finding: Each attempt made a new key; it is now derived from the event and the endpoint.
      - file: backoff.py
        function: next_delay
        old: return 2**attempt
        new: return random.uniform(0, min(2**attempt, 3600))
        error: "AssertionError: 500 retries fell due in the same second"
        finding: Retries came in waves after an outage; delays now have jitter and a cap of an hour.
      - file: shutdown.py
        function: drain
        old: pool.shutdown(wait=False)
        new: pool.shutdown(wait=True, cancel_futures=True)
        error: "AssertionError: 3 deliveries were sent but not recorded"
        finding: A deploy stopped workers between sending and recording; they now finish first.

  - id: demo-search
    agent: dsh
    model: deepseek-v4-flash
    package: atlas
    nouns: [document, segment, posting, query, snippet, synonym, shard]
    goal: Make Chinese text findable in `atlas` without slowing the indexer down.
    concepts: [CJK text is indexed as overlapping pairs of characters.]
    "off": [group:browser, skill:office:slides, skill:office:spreadsheet]
    chapters:
      - ask: Site search finds nothing for Chinese queries such as 数据库. Fix it and keep indexing fast.
        file: tokenizer.py
        function: split_terms
        old: return text.lower().split()
        new: return [term for run in runs(text.casefold()) for term in pairs_if_cjk(run)]
        error: "AssertionError: '数据库' not found in '如何迁移数据库'"
        finding: Text was split at spaces only; CJK runs now become overlapping pairs.
      - file: normalise.py
        function: canonical_form
        old: return unicodedata.normalize("NFC", text)
        new: return unicodedata.normalize("NFKC", text)
        error: "AssertionError: 'ＡＰＩ' != 'API'"
        finding: Full-width letters did not match their ASCII forms; NFKC folds them.
      - file: highlight.py
        function: mark_range
        old: return raw[start:end]
        new: return raw.decode()[start:end].encode()
        error: "UnicodeDecodeError: 'utf-8' codec can't decode byte 0xe6 in position 0"
        finding: Snippets were cut by bytes, in the middle of a character; they are now cut as text.

  - id: demo-calendar
    agent: opencode
    model: gpt-5-mini
    package: rota
    nouns: [shift, swap, holiday, reminder, calendar, team]
    goal: Make the shift tests in `rota` pass at any hour.
    concepts: [Times are stored in UTC and shown in the team's zone.]
    chapters:
      - ask: The shift tests fail in CI around midnight. Why?
        file: shifts.py
        function: current_day
        old: return date.today()
        new: return clock.now(team.zone).date()
        error: "AssertionError: datetime.date(2026, 3, 28) != datetime.date(2026, 3, 29)"
        finding: Today was taken from the server's zone; it now comes from the team's.

  - id: demo-handover
    source: demo-money
    agent: codex
    model: gpt-5-mini
    package: ledger
    nouns: [reminder, late_fee]
    goal: Finish the move to Decimal that Claude Code began.
    concepts: [Amounts are Decimal.]
    chapters:
      - ask: Claude Code has hit its limit. Go on with the late fees
        file: fees.py
        function: late_fee_for
        old: return overdue * 0.015
        new: return (overdue * Decimal("0.015")).quantize(minor_unit(currency), ROUND_HALF_EVEN)
        error: "TypeError: unsupported operand type(s) for *: 'decimal.Decimal' and 'float'"
        finding: The fee is rounded to its currency's unit, as you asked for JPY and KWD.
