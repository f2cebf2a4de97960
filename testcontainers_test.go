package redislua_test

// This file is the contract of every script, and the conformance suite of the
// drivers. Package redistest runs each test on both, against Redis in a container.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/wire"
)

func TestMain(m *testing.M) { redistest.Main(m) }

// A contract is a story of script calls on fresh keys, each written as
// "script keys , arguments => reply". In a reply, * stands for any text; in the
// arguments, _ is the empty string and $1 the second element of the last reply.
var contracts = map[string][]string{
	"one load, then hits": {
		`get_or_lock e , 60000 process1 0 -1 token--1 => [2 0]`,
		`get_or_lock e , 60000 process1 0 -1 token--1 => [2 0]`,
		`get_or_lock e , 60000 process2 0 -1 token--2 => [3 0]`,
		`renew_lease e , 60000 token--2 => [0]`,
		`renew_lease e , 60000 token--1 => [1]`,
		`fill e , wake 0 V 60000 token--2 0 wrong => [0]`,
		`fill e , wake 0 V 60000 token--1 0 right => [1]`,
		`fill e , wake 0 V 60000 token--1 0 right => [1]`,
		`get_or_lock e , 60000 process2 0 -1 token--2 => [1 "*right"]`,
		`slide e , 120000 600000 0 0 => [1]`,
		`slide e , 120000 1000 0 0 => [0]`,
	},
	"a write revokes a load": {
		`get_or_lock e , 60000 process1 0 -1 token--1 => [2 0]`,
		`invalidate e , wake evict 0 => [1 1]`,
		`fill e , wake 0 V 60000 token--1 0 old => [0]`,
		`get_or_lock e , 60000 process1 0 -1 token--2 => [2 0]`,
		`set e , wake evict 0 0 99999999999999 V 60000 token--3 100000 new => [1 1]`,
		`fill e , wake 0 V 60000 token--2 0 old => [0]`,
		`set e , wake evict 0 1 99999999999999 V 60000 token--3 100000 new => [1 1]`,
		`get_or_lock e , 60000 process1 0 -1 token--4 => [1 "*new"]`,
		`set e , wake evict 0 0 1 V 60000 token--5 0 late => [2 1]`,
		`get_or_lock e , 60000 process1 0 -1 token--6 => [2 0]`,
		`abandon e , wake token--1 _ => [0]`,
		`abandon e , wake token--6 _ => [1]`,
		`invalidate e , wake evict 60000 => [1 1]`,
		`get_or_lock e , 60000 process1 0 -1 token--7 => [5 0]`,
	},
	"a value brings room for its header": {
		`set e , wake evict 0 0 99999999999999 V+ 60000 token--1 0 ` + strings.Repeat("=", 32) + `large => [1 1]`,
		`get_or_lock e , 60000 process1 0 -1 token--2 => [1 "*token--1large"]`,
	},
	"writers take turns": {
		`begin_write e , evict 60000 token--1 => [2 1]`,
		`begin_write e , evict 60000 token--2 => [3 1]`,
		`get_or_lock e , 60000 process1 0 -1 token--3 => [4 0]`,
		`invalidate e , wake evict 0 => [1 1]`,
		`fill e , wake 0 V 60000 token--1 0 overtaken => [2]`,
		`begin_write e , evict 60000 token--2 => [2 1]`,
		`fill e , wake 0 V 60000 token--2 0 written => [1]`,
	},
	"several keys in one call": {
		`get_or_lock a b , 60000 process1 0 -1 token--1 token--2 => [2 0 2 0]`,
		`fill a b , wake 0 V 60000 token--2 0 x token--2 0 y => [0 1]`,
		`acquire l m l , inbox 60000 x _ ann bob cy => [1 * 0 1 * 0 3 0 0]`,
		`unlock l m , 0 bob bob => [0 1]`,
	},
	"a lock has one holder": {
		`acquire l , inbox 60000 x _ ann => [1 * 0]`,
		`renew l , ann $1 60000 => [1]`,
		`renew l , ann 1 60000 => [0]`,
		`acquire l , inbox 60000 x _ ann => [1 * 0]`,
		`acquire l , inbox 60000 s _ bob => [3 0 0]`,
		`unlock l , 0 bob => [0]`,
		`inspect l , 10 => [1 0 1 "ann" "x" * 0 *]`,
		`downgrade l , ann => [1]`,
		`acquire l , inbox 60000 s _ bob => [1 * 0]`,
		`acquire l , inbox 60000 x 1 cy => [2 *]`,
		`unlock l , 0 ann => [1]`,
		`unlock l , 0 bob => [1]`,
		`acquire l , inbox 60000 x 1 cy => [1 * 0]`,
		`unlock l , 60000 cy => [1]`,
		`acquire l , inbox 60000 x 1 dee => [4 0 0]`,
	},
	"segments": {
		`acquire l , inbox 60000 2,0 _ ann => [1 * 1]`,
		`acquire l , inbox 60000 2 _ bob => [1 * 0]`,
		`acquire l , inbox 60000 2 _ cy => [3 0 0]`,
	},
	"a filter is built, used and dropped": {
		`bloom_check f , apple--- => [0 "missing"]`,
		`bloom_add f , apple--- => [0 0]`,
		`bloom_add_both f next , apple--- => [1 0]`,
		`bloom_build_begin f next , ` + builder + ` 60000 4 7 2 0.01 0 => [1]`,
		`bloom_build_begin f next , ` + strings.ToUpper(builder) + ` 60000 4 7 2 0.01 0 => [2]`,
		`bloom_add_both f next , banana-- => [1 0]`,
		`bloom_build_renew next , ` + builder + ` 60000 => [1]`,
		`bloom_build_put next a b , ` + builder + ` 64 x => [1]`,
		`bloom_build_put next a b , stranger 64 x => [0]`,
		`bloom_check f , banana-- => [0 "missing"]`,
		`bloom_build_end f next , ` + builder + ` 0 => [1 0]`,
		`bloom_build_end f next , ` + builder + ` 0 => [1 0]`,
		`bloom_check f , apple---banana-- => [1 "01"]`,
		`bloom_add f , apple---cherry-- => [1 1]`,
		`bloom_add f , apple---cherry-- => [1 0]`,
		`bloom_check f , apple--- => [1 "1"]`,
		`bloom_stats f , => [1 2 "0.01" 4 7 4 *]`,
		`bloom_drop f next , => [1]`,
		`bloom_check f , apple--- => [0 "missing"]`,
	},
	"a builder sees what is reserved": {
		`bloom_build_reserved r , => [1 ""]`,
		`bloom_reserve r r , 60000 apple---ticket-1 apple---ticket-2 => [1 1]`,
		`bloom_reserve r , 60000 apple---ticket-1 => [1]`,
		`bloom_build_reserved r , => [1 "apple---apple---"]`,
		`bloom_reserve r , 0 apple---ticket-1 => [1]`,
		`bloom_build_reserved r , => [1 "apple---"]`,
	},
}

const builder = "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"

type step struct {
	script, reply string
	keys, args    []string
}

func parseStep(line, prefix, last string) step {
	call, reply, _ := strings.Cut(line, " => ")
	head, tail, _ := strings.Cut(call, " ,")
	words := strings.Fields(head)
	s := step{script: words[0], reply: reply}
	for _, key := range words[1:] {
		s.keys = append(s.keys, prefix+key)
	}
	for _, arg := range strings.Fields(tail) {
		s.args = append(s.args, strings.NewReplacer("_", "", "$1", last).Replace(arg))
	}
	return s
}

func matches(pattern, text string) bool {
	plain := strings.NewReplacer("[", "(", "]", ")", "/", "|", `\`, "|")
	matched, _ := path.Match(plain.Replace(pattern), plain.Replace(text))
	return matched
}

func TestScriptsKeepTheirContracts(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		for protocol, r := range map[string]*redislua.Runner{"RESP3": env.Runner(), "RESP2": env.Runner(redistest.RESP2())} {
			for name, story := range contracts {
				last := ""
				for _, line := range story {
					s := parseStep(line, env.Prefix+"{"+protocol+name+"}", last)
					reply, err := r.Run(t.Context(), redislua.Builtin(s.script), s.keys, s.args...)
					if err != nil || !matches(s.reply, reply.String()) {
						t.Fatalf("%s, %s: %s\ngot %v, %v", protocol, name, line, reply, err)
					}
					if items, _ := reply.Array(); len(items) > 1 {
						last = items[1].String()
					}
				}
			}
		}
	})
}

func TestEveryScriptRunsAsItIsInRedisCLI(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		files, _ := fs.Glob(redislua.Lua(), "*.lua")
		for i, file := range files {
			name := strings.TrimSuffix(file, ".lua")
			source, _ := fs.ReadFile(redislua.Lua(), file)
			if script := redislua.Builtin(name); script == nil || script.Source() != string(source) {
				t.Fatalf("%s is not in the catalogue", file)
			}
			if i%2 == 0 == (env.Client == redistest.GoRedis) { // no driver is involved, so share the work
				continue
			}
			s := firstUse(t, name, env.Prefix+"{"+name+"}")
			node, err := env.Deployment.PrimaryOf(t.Context(), s.keys[0])
			if err != nil {
				t.Fatal(err)
			}
			if out, err := node.Eval(t.Context(), source, s.keys, s.args...); err != nil || !strings.ContainsAny(out[:1], "012") {
				t.Errorf("%s answered %q, %v; want a status", file, out, err)
			}
		}
	})
}

func firstUse(t *testing.T, script, prefix string) step {
	for _, story := range contracts {
		for _, line := range story {
			if s := parseStep(line, prefix, "1"); s.script == script {
				return s
			}
		}
	}
	t.Fatalf("%s.lua has no contract", script)
	return step{}
}

func TestRepliesAreAlikeOnEveryClientAndProtocol(t *testing.T) {
	replies := map[string]string{
		`return 7`:                           `7`,
		`return -2^53`:                       `-9007199254740992`,
		`return 3.9`:                         `3`,
		`return 'a\0\255'`:                   `"a\x00\xff"`,
		`return ''`:                          `""`,
		`return nil`:                         `nil`,
		`return false`:                       `nil`,
		`return true`:                        `1`,
		`return {}`:                          `[]`,
		`return {1, false, {'a', {2}}}`:      `[1 nil ["a" [2]]]`,
		`return redis.status_reply('FINE')`:  `"FINE"`,
		`return {1, {err = 'ERR inside'}}`:   `[1 error(inside)]`,
		`return {double = 1.5}`:              `"1.5"`,
		`return {map = {a = 1}}`:             `["a" 1]`,
		`return {set = {a = true}}`:          `["a"]`,
		`redis.setresp(3) return true`:       `1`,
		`redis.setresp(3) return {false, 2}`: `[0 2]`,
		`return {KEYS[1], ARGV[1], #ARGV}`:   `["it's" "]] .. error() --" 1]`,
	}
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		for _, r := range []*redislua.Runner{env.Runner(), env.Runner(redistest.RESP2())} {
			for source, want := range replies {
				got, err := r.Run(t.Context(), redislua.NewScript("reply", source), []string{"it's"}, "]] .. error() --")
				if err != nil || got.String() != want {
					t.Errorf("%s gave %v, %v; want %s", source, got, err, want)
				}
			}
			_, err := r.Run(t.Context(), redislua.NewScript("refuse", `return redis.error_reply('ERR no stock')`), nil)
			if refusal, _ := errors.AsType[redislua.ServerError](err); refusal != "no stock" || !strings.Contains(err.Error(), "refuse") {
				t.Errorf("got %v; want the script's name and its error", err)
			}
		}
	})
}

// primary returns the address under which a driver knows the owner of key.
func primary(t *testing.T, env *redistest.Env, d redislua.Driver, key string) string {
	if client, _ := d.Describe(); !client.Cluster {
		return ""
	}
	node, err := env.Deployment.PrimaryOf(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return node.Addr
}

func send(d redislua.Driver, addr, key string, timeout time.Duration, lines ...string) []wire.Command {
	commands := make([]wire.Command, len(lines))
	for i, line := range lines {
		commands[i] = wire.Command{Args: strings.Fields(strings.ReplaceAll(line, "$key", key)), Key: key}
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	d.Send(ctx, addr, commands)
	return commands
}

func TestDriverSendsInOrderWithAnOutcomeForEach(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		d := env.Driver()
		got := ""
		for _, c := range send(d, primary(t, env, d, env.Prefix), env.Prefix, time.Minute,
			"GET $key", "INCR $key", "HGET $key f", "INCR $key", "GET $key") {
			refusal, _ := errors.AsType[wire.ServerError](c.Err)
			got += fmt.Sprintf("%d%s%.9s;", c.Reply.Int, c.Reply.Str, refusal)
		}
		if want := "0;1;0WRONGTYPE;2;02;"; got != want {
			t.Fatalf("got %s; want %s", got, want)
		}
	})
}

func TestDriverNeverSendsTwice(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		d := env.Driver(redistest.Via(link))
		addr := primary(t, env, d, env.Prefix)
		for _, line := range []string{"INCR $key", "GET $key"} {
			command := strings.ReplaceAll(line, "$key", env.Prefix)
			drop := link.DropReply(command)
			err := send(d, addr, env.Prefix, time.Minute, line)[0].Err
			if !drop.Fired() || err == nil || errors.Is(err, wire.ErrNotSent) || link.Count(command) != 1 {
				t.Fatalf("%s was sent %d times and gave %v", line, link.Count(command), err)
			}
		}
	})
}

func TestDriverGivesUpAtTheDeadline(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		d := env.Driver(redistest.Via(link))
		addr := primary(t, env, d, env.Prefix)
		send(d, addr, env.Prefix, time.Minute, "GET $key")
		link.BlackHole()
		defer link.Heal()
		start := time.Now()
		// Left to themselves, the clients wait 5 s or more.
		if err := send(d, addr, env.Prefix, 50*time.Millisecond, "GET $key")[0].Err; err == nil || time.Since(start) > 3*time.Second {
			t.Fatalf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestDriverReportsASubscriptionsStartAndEnd(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		for _, protocol := range [][]redistest.Option{nil, {redistest.RESP2()}} {
			link := env.Link()
			d := env.Driver(append(protocol, redistest.Via(link))...)
			events := make(chan string, 10)
			var subscriber sync.WaitGroup
			subscriber.Go(func() {
				err := d.Subscribe(t.Context(), primary(t, env, d, "x"), []string{env.Prefix + "a", env.Prefix + "b"},
					func() { events <- "ready" }, func(channel, message string) { events <- channel + message })
				events <- fmt.Sprint("ended: ", err != nil)
			})
			expect := func(want string) {
				t.Helper()
				if got := <-events; got != want {
					t.Fatalf("got %q; want %q", got, want)
				}
			}
			expect("ready")
			env.Admin.Publish(t.Context(), env.Prefix+"b", "\x00 hello")
			expect(env.Prefix + "b\x00 hello")
			link.CutSubscriptions()
			expect("ended: true")
			subscriber.Wait()
		}
	})
}
