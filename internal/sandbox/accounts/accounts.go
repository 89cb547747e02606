// Package accounts reads an image's users, and adds warmpool's own to them.
package accounts

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"
)

const (
	PasswdFile = "/etc/passwd"
	GroupFile  = "/etc/group"
	// MaxFile is how much of each is read.
	MaxFile = 4 << 20
)

// Files are the two to which an [Entry] is added.
var Files = []string{PasswdFile, GroupFile}

// Account is who runs commands.
type Account struct {
	Name, Home string // both empty if the image has no entry
	UID, GID   int
	Groups     []int // those besides GID
}

// Find resolves USER[:GROUP] as an engine does.
func Find(name string, passwd, group []byte) (Account, error) {
	found, err := user.GetExecUser(name, nil, bytes.NewReader(passwd), bytes.NewReader(group))
	if err != nil {
		return Account{}, err
	}
	account := Account{UID: found.Uid, GID: found.Gid, Home: found.Home}
	account.Groups = slices.DeleteFunc(found.Sgids, func(gid int) bool { return gid == found.Gid })

	name, _, _ = strings.Cut(name, ":")
	_, notNumber := strconv.Atoi(name)
	entries, err := user.ParsePasswdFilter(bytes.NewReader(passwd), func(u user.User) bool {
		return u.Uid == found.Uid && (notNumber == nil || u.Name == name)
	})
	if len(entries) > 0 {
		account.Name = entries[0].Name
	}
	return account, err
}

// Entry is a user that the image lacks. Its Name and Home hold no colon or line end.
type Entry struct {
	Name, Home string
	UID, GID   int
}

// AddTo returns the content of [PasswdFile] or [GroupFile], with the entry.
//
// It comes before another user of its uid, so that the uid leads to its name and
// HOME. A group that has its gid already is left at that.
func (e Entry) AddTo(file string, content []byte) []byte {
	id, line := e.UID, fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", e.Name, e.UID, e.GID, e.Home)
	if file == GroupFile {
		id, line = e.GID, fmt.Sprintf("%s:x:%d:\n", e.Name, e.GID)
	}
	var out []byte
	for old := range strings.Lines(string(content)) {
		old = strings.TrimSuffix(old, "\n")
		if fields := strings.Split(old, ":"); len(fields) > 2 && fields[2] == strconv.Itoa(id) {
			if file == GroupFile {
				return content
			}
			out, line = append(out, line...), ""
		}
		out = append(append(out, old...), '\n')
	}
	return append(out, line...)
}
