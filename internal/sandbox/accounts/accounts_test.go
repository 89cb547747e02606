package accounts

import (
	"reflect"
	"testing"
)

const (
	passwd = "root:x:0:0:root:/root:/bin/sh\n# a comment\nnode:x:1000:1000::/home/node:/bin/sh\ntwin:x:1000:7::/twin:/bin/sh"
	group  = "root:x:0:\nnode:x:1000:node\naudio:x:29:node,twin\n"
)

func TestUsersAreFoundAsAnEngineFindsThem(t *testing.T) {
	for name, want := range map[string]Account{
		"node":       {"node", "/home/node", 1000, 1000, []int{29}},
		"1000":       {"node", "/home/node", 1000, 1000, []int{29}},
		"twin":       {"twin", "/twin", 1000, 7, []int{29}},
		"node:audio": {"node", "/home/node", 1000, 29, nil},
		"55":         {UID: 55},
	} {
		got, err := Find(name, []byte(passwd), []byte(group))
		if len(got.Groups) == 0 {
			got.Groups = nil
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v and %v, want %+v", name, got, err, want)
		}
	}
}

func TestAnAddedEntryLeadsItsUIDAndHidesNoName(t *testing.T) {
	for _, uid := range []int{1000, 55} {
		entry := Entry{Name: "warmpool", Home: "/home/warmpool", UID: uid, GID: uid}
		users, groups := entry.AddTo(PasswdFile, []byte(passwd)), entry.AddTo(GroupFile, []byte(group))
		for name, want := range map[string]string{"warmpool": "/home/warmpool", "node": "/home/node", "twin": "/twin"} {
			if got, err := Find(name, users, groups); err != nil || got.Home != want {
				t.Errorf("uid %d, %s: got %+v and %v", uid, name, got, err)
			}
		}
		if got, _ := Find("1000", users, groups); (got.Name == "warmpool") != (uid == 1000) {
			t.Errorf("uid %d: 1000 is %s", uid, got.Name)
		}
		if added := string(groups) != group; added != (uid == 55) {
			t.Errorf("gid %d: got the groups %q", uid, groups)
		}
	}
}
