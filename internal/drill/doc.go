// Package drill holds the tests that break real Redis deployments: the topology
// tests, and the drills, which do so under mixed load. REDISLUA_DRILL=full runs
// the drills at full length, and rewrites the table in docs/reliability.md.
package drill
