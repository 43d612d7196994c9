package top

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

// screen is what fills the space between the tabs and the keys.
type screen interface {
	// refresh takes in the cluster as it is now.
	refresh(*cluster)
	// lines draws it in at most that much space.
	lines(c *cluster, width, height int) []line
	// press handles a key, and returns the screen that it opens, if any.
	press(c *cluster, key string, height int) screen
	// keys lists those that it handles, as pairs of key and effect.
	keys() []string
}

// filterable is a screen that / narrows.
type filterable interface {
	setFilter(text string)
	filter() string
}

// loader is a screen that has to ask the cluster for something when it opens.
type loader interface {
	load(*cluster) tea.Cmd
}

// tab is a screen that has a key of its own, the first letter of its name, and those that were opened from it.
type tab struct {
	name  string
	stack []screen
}

// The lines around a screen: title and tabs above, and the keys below.
const frameHeight = 3

type model struct {
	cluster
	width, height int
	tabs          []*tab
	current       *tab
	typing        bool // keys go to the filter
}

type tick time.Time

func newModel(explain func(client.Partition) (admin.Explanation, error), targetFlags string) *model {
	m := &model{cluster: cluster{now: time.Now(), explain: explain, targetFlags: targetFlags}}
	for _, t := range []struct {
		name  string
		first screen
	}{
		{"Overview", newSummary()}, {"Health", findingList()}, {"Brokers", brokerList()}, {"Topics", topicList()}, {"Partitions", partitionList(nil, nil)},
		{"Clients", clientList()}, {"Groups", groupList()}, {"Jobs", jobList()}, {"Events", eventList()},
	} {
		m.tabs = append(m.tabs, &tab{t.name, []screen{t.first}})
	}
	m.current = m.tabs[0]
	return m
}

func (m *model) screen() screen { return m.current.stack[len(m.current.stack)-1] }

func (m *model) Init() tea.Cmd {
	return tea.Tick(time.Second, func(now time.Time) tea.Msg { return tick(now) })
}

func (m *model) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = message.Width, message.Height
	case tick: // so that ages count on while nothing arrives
		m.now = time.Time(message)
		return m, m.Init()
	case admin.Overview:
		m.take(message)
		m.screen().refresh(&m.cluster)
	case func():
		message()
	case tea.KeyPressMsg:
		if m.typing && message.String() != "ctrl+c" {
			m.typeFilter(message)
			return m, nil
		}
		return m, m.press(message.String())
	}
	return m, nil
}

func (m *model) press(key string) tea.Cmd {
	filtered, canFilter := m.screen().(filterable)
	at := slices.Index(m.tabs, m.current)
	switch named := slices.IndexFunc(m.tabs, func(t *tab) bool { return strings.ToLower(t.name[:1]) == key }); {
	case key == "q" || key == "ctrl+c":
		return tea.Quit
	case key == "ctrl+z":
		return tea.Suspend
	case named >= 0:
		m.current = m.tabs[named]
		m.current.stack = m.current.stack[:1]
	case key == "tab" || key == "right":
		m.current = m.tabs[(at+1)%len(m.tabs)]
	case key == "shift+tab" || key == "left":
		m.current = m.tabs[(at+len(m.tabs)-1)%len(m.tabs)]
	case key == "/" && canFilter:
		m.typing = true
	case key == "esc" && canFilter && filtered.filter() != "":
		filtered.setFilter("")
	case key == "esc" && len(m.current.stack) > 1:
		m.current.stack = m.current.stack[:len(m.current.stack)-1]
	case key == "esc":
		m.current = m.tabs[0]
	case key == "?":
		return m.open(helpPage())
	default:
		return m.open(m.screen().press(&m.cluster, key, m.height-frameHeight))
	}
	m.screen().refresh(&m.cluster)
	return nil
}

func (m *model) open(next screen) tea.Cmd {
	if next == nil {
		return nil
	}
	m.current.stack = append(m.current.stack, next)
	next.refresh(&m.cluster)
	if asks, isLoader := next.(loader); isLoader {
		return asks.load(&m.cluster)
	}
	return nil
}

func (m *model) typeFilter(key tea.KeyPressMsg) {
	filtered := m.screen().(filterable)
	switch text := []rune(filtered.filter()); key.String() {
	case "enter", "up", "down":
		m.typing = false
	case "esc":
		m.typing = false
		filtered.setFilter("")
	case "backspace":
		filtered.setFilter(string(text[:max(len(text)-1, 0)]))
	default:
		filtered.setFilter(string(text) + key.Text)
	}
}

func (m *model) View() tea.View {
	var drawn []string
	if m.width > 0 && m.height > frameHeight {
		body := make([]line, m.height-frameHeight)
		copy(body, m.screen().lines(&m.cluster, m.width, len(body)))
		for _, l := range slices.Concat([]line{m.titleLine(), m.tabLine()}, body, []line{m.keyLine()}) {
			drawn = append(drawn, l.draw(m.width))
		}
	}
	view := tea.NewView(strings.Join(drawn, "\n"))
	view.AltScreen = true
	return view
}

func (m *model) titleLine() line {
	left, right := line{{" klamm top ", heading.Reverse(true)}}, line{{m.now.Format(time.TimeOnly) + " ", faint}}
	if stale, isStale := m.Stale["brokers"]; isStale && stale.AsOf != nil {
		return spread(m.width, append(left, cell{" No answer for " + render.Age(*stale.AsOf, m.now) + ": " + stale.Cause, bad}), right)
	} else if isStale {
		return spread(m.width, append(left, cell{" " + stale.Cause, bad}), right)
	} else if m.Time.IsZero() {
		return spread(m.width, append(left, cell{" reading the cluster…", faint}), right)
	}
	var total client.Traffic
	up := 0
	for _, b := range m.Brokers {
		if b.Live {
			total, up = total.Plus(b.Traffic), up+1
		}
	}
	left = append(left, cell{fmt.Sprintf(" %d/%d brokers", up, len(m.Brokers)), styleIf(up < len(m.Brokers), bad, plain)},
		cell{fmt.Sprintf("  %s partitions", render.Count(client.Figure(len(m.Partitions)))), plain},
		cell{"  in ", faint}, cell{render.Rate(total.BytesIn), plain}, cell{"  out ", faint}, cell{render.Rate(total.BytesOut), plain})
	if m.width >= wideWidth {
		right = append(line{{"cluster " + m.ClusterID + "  ", faint}}, right...)
	}
	return spread(m.width, left, right)
}

func (m *model) tabLine() (tabs line) {
	for _, t := range m.tabs {
		style := styleIf(t == m.current, heading, faint)
		gap := " "
		if t == m.current { // The mark also shows on a terminal without styles.
			gap = "▸"
		}
		tabs = append(tabs, cell{gap, style}, cell{t.name[:1], styleIf(t == m.current, style, bold).Underline(true)}, cell{t.name[1:] + " ", style})
	}
	return tabs
}

func (m *model) keyLine() (keys line) {
	filtered, canFilter := m.screen().(filterable)
	if m.typing {
		return line{{" /", heading}, {filtered.filter(), plain}, {"█", faint}}
	}
	pairs := m.screen().keys()
	if canFilter && filtered.filter() != "" {
		keys, pairs = line{{" /" + filtered.filter() + " ", warning}}, append(pairs, "esc", "clear")
	} else if len(m.current.stack) > 1 {
		pairs = append(pairs, "esc", "back")
	}
	for pair := range slices.Chunk(append(pairs, "?", "help", "q", "quit"), 2) {
		keys = append(keys, cell{" " + pair[0] + " ", bold}, cell{pair[1] + " ", faint})
	}
	return keys
}
