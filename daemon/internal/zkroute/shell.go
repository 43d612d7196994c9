package zkroute

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/route"
	"klamm/daemon/internal/zkclient"
)

// Shell runs the commands of ZooKeeper's own shell, and answers in its words.
type Shell struct{ session *zkclient.Session }

// OpenShell needs no cluster to be there.
func OpenShell(ctx context.Context, connect string, settings route.Settings) (*Shell, error) {
	session, err := dial(ctx, settings, zkclient.Options{Connect: connect, ProtectAsFound: true})
	if err != nil {
		return nil, err
	}
	return &Shell{session.Session}, nil
}

// Close ends the session.
func (s *Shell) Close() { s.session.Close() }

// shellCall is a command's words, parsed.
type shellCall struct {
	options map[string]bool
	version int32
	path    string
	data    []byte // nil unless given
}

var shellCommands = map[string]struct {
	usage            string
	operands, atMost int
	run              func(*Shell, context.Context, shellCall) ([]string, error)
}{
	"ls":        {"ls [-s] [-R] path", 1, 1, (*Shell).list},
	"get":       {"get [-s] path", 1, 1, (*Shell).get},
	"stat":      {"stat path", 1, 1, (*Shell).stat},
	"getAcl":    {"getAcl path", 1, 1, (*Shell).acls},
	"create":    {"create [-s] path [data]", 1, 2, (*Shell).create},
	"set":       {"set [-v version] path data", 2, 2, (*Shell).set},
	"delete":    {"delete [-v version] path", 1, 1, (*Shell).delete},
	"deleteall": {"deleteall path", 1, 1, (*Shell).deleteAll},
	"rmr":       {"rmr path", 1, 1, (*Shell).deleteAll},
}

// parseShellCall takes a command's name and its other words.
func parseShellCall(words []string) (shellCall, error) {
	call := shellCall{options: map[string]bool{}, version: zkclient.AnyVersion}
	command, known := shellCommands[words[0]]
	if !known {
		return call, fmt.Errorf("there is no command %.40q here, only ls, get, stat, getAcl, create, set, delete and deleteall; ZooKeeper's own zkCli.sh has the rest", words[0])
	}
	usage, rest := fmt.Errorf("write it as: %s; quote data that has spaces", command.usage), words[1:]
	for ; len(rest) > 0 && strings.HasPrefix(rest[0], "-"); rest = rest[1:] {
		if call.options[rest[0]] = true; rest[0] == "-v" && strings.Contains(command.usage, "[-v ") && len(rest) > 1 {
			version, err := strconv.ParseInt(rest[1], 10, 32)
			if call.version, rest = int32(version), rest[1:]; err != nil {
				return call, usage
			}
		} else if !strings.Contains(command.usage, "["+rest[0]+"]") {
			return call, usage
		}
	}
	if len(rest) < command.operands || len(rest) > command.atMost {
		return call, usage
	}
	if call.path = rest[0]; len(rest) > 1 {
		call.data = []byte(rest[1])
	}
	// A sequential znode's path may end with a slash, since its number comes after that.
	if whole := call.path + "0"; !path.IsAbs(whole) || path.Clean(call.path) != call.path && (words[0] != "create" || !call.options["-s"] || path.Clean(whole) != whole) {
		return call, fmt.Errorf("%q is no path; it must start with / and not end with one", call.path)
	}
	return call, nil
}

// Run returns the lines that one command prints.
func (s *Shell) Run(ctx context.Context, words []string) ([]string, error) {
	call, err := parseShellCall(words)
	if err != nil {
		return nil, err
	}
	if err := s.session.Sync(ctx); err != nil {
		return nil, err
	}
	lines, err := shellCommands[words[0]].run(s, ctx, call)
	for cause, words := range map[error]string{zkclient.ErrNoNode: "Node does not exist", zkclient.ErrExists: "Node already exists", zkclient.ErrNotEmpty: "Node not empty"} {
		if errors.Is(err, cause) {
			return nil, fmt.Errorf("%s: %s", words, call.path)
		}
	}
	return lines, err
}

func (s *Shell) list(ctx context.Context, call shellCall) (lines []string, _ error) {
	names, err := s.session.Children(ctx, call.path)
	if slices.Sort(names); err == nil && call.options["-R"] {
		lines, err = s.session.ListTree(ctx, call.path)
	} else {
		lines = []string{"[" + strings.Join(names, ", ") + "]"}
	}
	return s.withStat(ctx, call, lines, err)
}

func (s *Shell) get(ctx context.Context, call shellCall) ([]string, error) {
	node, err := s.session.Get(ctx, call.path)
	if node.Data == nil {
		node.Data = []byte("null")
	}
	return s.withStat(ctx, call, []string{string(node.Data)}, err)
}

func (s *Shell) withStat(ctx context.Context, call shellCall, lines []string, err error) ([]string, error) {
	if err != nil {
		return nil, err
	} else if !call.options["-s"] {
		return lines, nil
	}
	more, err := s.stat(ctx, call)
	return append(lines, more...), err
}

func (s *Shell) stat(ctx context.Context, call shellCall) ([]string, error) {
	stat, err := s.session.Stat(ctx, call.path)
	if err != nil {
		return nil, err
	}
	date := func(millis int64) string { return time.UnixMilli(millis).Format("Mon Jan 02 15:04:05 MST 2006") }
	return strings.Split(fmt.Sprintf("cZxid = %#x\nctime = %s\nmZxid = %#x\nmtime = %s\npZxid = %#x\ncversion = %d\ndataVersion = %d\naclVersion = %d\n"+
		"ephemeralOwner = %#x\ndataLength = %d\nnumChildren = %d", stat.Czxid, date(stat.Ctime), stat.Mzxid, date(stat.Mtime), stat.Pzxid,
		stat.Cversion, stat.Version, stat.Aversion, uint64(stat.EphemeralOwner), stat.DataLength, stat.NumChildren), "\n"), nil
}

func (s *Shell) acls(ctx context.Context, call shellCall) (lines []string, _ error) {
	entries, err := s.session.ACLs(ctx, call.path)
	for _, entry := range entries {
		rights := ": "
		for _, right := range "cdrwa" {
			if entry.Perms>>strings.IndexRune("rwcda", right)&1 == 1 {
				rights += string(right)
			}
		}
		lines = append(lines, fmt.Sprintf("'%s,'%s", entry.Scheme, entry.ID), rights)
	}
	return lines, err
}

func (s *Shell) create(ctx context.Context, call shellCall) (_ []string, err error) {
	if call.options["-s"] {
		call.path, err = s.session.CreateNumbered(ctx, call.path, call.data)
	} else {
		err = s.session.Commit(ctx, zkclient.Create(call.path, call.data))
	}
	if err != nil {
		return nil, err
	}
	return []string{"Created " + call.path}, nil
}

func (s *Shell) set(ctx context.Context, call shellCall) ([]string, error) {
	return nil, s.session.Commit(ctx, zkclient.Set(call.path, call.data, call.version))
}

func (s *Shell) delete(ctx context.Context, call shellCall) ([]string, error) {
	return nil, s.session.Commit(ctx, zkclient.Delete(call.path, call.version))
}

func (s *Shell) deleteAll(ctx context.Context, call shellCall) ([]string, error) {
	if call.path == "/" {
		return nil, errors.New("that would delete everything; name what is to go")
	}
	paths, err := s.session.ListTree(ctx, call.path)
	if err == nil && len(paths) == 0 {
		err = zkclient.ErrNoNode
	}
	slices.Reverse(paths)
	for batch := range slices.Chunk(paths, zkclient.BatchOpsMax) {
		if err == nil {
			err = s.session.Commit(ctx, meta.Map(batch, func(path string) zkclient.Op { return zkclient.Delete(path, zkclient.AnyVersion) })...)
		}
	}
	return nil, err
}
