package top

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"klamm/admin"
	"klamm/daemon/client"
	"klamm/reassign"
)

// hostile would clear the screen and set the window's title, and is twice as wide as it is long.
const hostile = "\x1b[2J\x1b]0;owned\a世界\u202e\n"

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func incident() admin.Overview {
	none := client.Unknown()
	o := admin.Overview{
		Time:    noon,
		Health:  &admin.HealthReport{Findings: []admin.Finding{{Code: "offline", Severity: admin.Critical, Message: hostile, Remedy: hostile}}},
		Topics:  []admin.TopicLoad{{Topic: "orders", Partitions: 100}},
		Clients: []client.Usage{{Principal: hostile, ClientID: hostile}},
		Groups:  []admin.GroupLag{{Group: hostile, Lag: 5, LagSeconds: none, Partitions: []admin.PartitionLag{{Partition: client.Partition{Topic: "orders"}}}}},
		Jobs:    []reassign.JobProgress{{Job: client.Job{ID: "1", Author: &client.Actor{Principal: hostile}}, Headway: &reassign.Headway{Stuck: hostile}}, {Job: client.Job{ID: "2", Ended: true}}},
		Events:  []client.Event{{ID: "e", Time: noon, Summary: hostile, Actor: &client.Actor{Principal: hostile}, After: map[string]string{hostile: hostile}}},
	}
	for id := range int32(30) {
		o.Brokers = append(o.Brokers, broker{ID: id, Live: true, State: "active", Rack: new(hostile), AsOf: &noon, Disks: []admin.DiskUse{{Path: hostile}}})
	}
	o.Brokers[28].Fault, o.Brokers[28].AsOf, o.Brokers[28].BytesIn = hostile, new(noon.Add(-90*time.Second)), 2048
	o.Brokers[29] = broker{ID: 29, Fault: "down", DiskUsedPercent: none, Traffic: client.Traffic{BytesIn: none, BytesOut: none}}
	for index := range int32(100) {
		o.Partitions = append(o.Partitions, admin.PartitionLoad{
			Topic: "orders", Placement: client.Placement{Index: index, Replicas: []int32{0}, ISR: []int32{0}}, Traffic: client.Traffic{BytesIn: client.Figure(index)},
		})
	}
	return o
}

type session struct{ *model }

func start(width, height int, o admin.Overview) session {
	s := session{newModel(func(client.Partition) (admin.Explanation, error) { return admin.Explanation{}, errors.New(hostile) }, "")}
	for _, message := range []tea.Msg{tea.WindowSizeMsg{Width: width, Height: height}, tick(noon), o} {
		s.Update(message)
	}
	return s
}

// press takes keys by name, separated by spaces, and returns the screen's text.
func (s session) press(keys string) string {
	for key := range strings.FieldsSeq(keys) {
		message := tea.KeyPressMsg{Code: rune(key[0]), Text: key}
		if code, named := map[string]rune{"enter": tea.KeyEnter, "esc": tea.KeyEscape, "up": tea.KeyUp, "down": tea.KeyDown, "end": tea.KeyEnd}[key]; named {
			message = tea.KeyPressMsg{Code: code}
		}
		if _, command := s.Update(message); command != nil {
			s.Update(command())
		}
	}
	return ansi.Strip(s.View().Content)
}

func (s session) selected() string {
	return regexp.MustCompile(`\n▸(\S+-\d+) `).FindStringSubmatch(s.press(""))[1]
}

func TestEveryScreenFitsAndEscapes(t *testing.T) {
	styles := regexp.MustCompile("\x1b\\[[0-9;:]*m")
	for _, size := range [][2]int{{80, 24}, {200, 50}, {100, 60}, {20, 5}, {1, 4}} {
		for _, o := range []admin.Overview{incident(), {}} {
			s := start(size[0], size[1], o)
			for key := range strings.FieldsSeq("o ? h enter b enter enter t enter p s s r end enter c enter g enter enter j enter j end enter e enter down") {
				s.press(key)
				lines := strings.Split(styles.ReplaceAllString(s.View().Content, ""), "\n")
				if len(lines) != size[1] || slices.ContainsFunc(lines, func(l string) bool { return ansi.StringWidth(l) != size[0] || strings.ContainsAny(l, "\x1b\a\u202e") }) {
					t.Fatalf("at %v, after %s:\n%q", size, key, lines)
				}
			}
		}
	}
}

func TestTheFirstScreenPutsTroubleFirstAndNeverShowsUnknownAsZero(t *testing.T) {
	screen := start(80, 24, incident()).press("")
	for _, pattern := range []string{`29/30 brokers`, `critical`, `\n 29 +down +0 +· +\? +\? +\? \n 28 +silent 1m30s .*2.0 KiB/s`, `\d+ more`, `stuck`, `─ Lag`, `─ Events`} {
		if !regexp.MustCompile(pattern).MatchString(screen) {
			t.Errorf("no %s in:\n%s", pattern, screen)
		}
	}
}

func TestTheSelectionStaysOnItsItem(t *testing.T) {
	s, next := start(80, 24, incident()), incident()
	s.press("p down down")
	expect := func(after, want string) {
		t.Helper()
		if got := s.selected(); got != want {
			t.Fatalf("after %s, %s is selected, not %s", after, got, want)
		}
	}
	expect("moving", "orders-98")
	next.Partitions[98].BytesIn = 0
	s.Update(next)
	expect("it fell to the bottom", "orders-98")
	s.press("r")
	expect("reversing", "orders-98")
	s.press("enter esc")
	expect("going there and back", "orders-98")
	next.Partitions = slices.Delete(slices.Clone(next.Partitions), 98, 99)
	s.Update(next)
	expect("it was deleted", "orders-1")
}

func TestAFilterTakesEveryKeyAsText(t *testing.T) {
	s := start(80, 24, incident())
	if screen := s.press("p / O R D E R S - 9 9 enter"); strings.Count(screen, "orders-") != 1 {
		t.Fatal(screen)
	}
	if screen := s.press("/ q enter"); !strings.Contains(screen, "Nothing matches") {
		t.Fatal(screen)
	}
	if screen := s.press("esc"); !strings.Contains(screen, fmt.Sprint(" ", 100, " ─")) {
		t.Fatal(screen)
	}
}
