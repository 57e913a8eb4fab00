<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
<testsuite name="{{ self::printable(list.name) }}" tests="{{ list.checks.len() }}" failures="{{ list.failed }}" errors="{{ list.invalid }}" skipped="{{ list.skipped }}">
{%- for check in list.checks %}
{%- let message = self::printable(&format!("expected {}; found {}", check.expected, check.actual)) %}
<testcase classname="{{ self::printable(list.name) }}" name="{{ self::printable(check.name) }}">
{%- match check.status %}
{%- when CheckStatus::Passed %}<system-out>{{ message }}</system-out>
{%- when CheckStatus::Failed %}<failure message="{{ message }}">{{ message }}</failure>
{%- when CheckStatus::Invalid %}<error message="{{ message }}">{{ message }}</error>
{%- when CheckStatus::Skipped %}<skipped message="{{ message }}"/>
{%- endmatch -%}
</testcase>
{%- endfor %}
</testsuite>
</testsuites>

