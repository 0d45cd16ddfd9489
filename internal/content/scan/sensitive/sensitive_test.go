package sensitive

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

const body = "Zx81kQm4Lp0Rt7Vb2Nc5Ws9Yd3Hf6Jg1AaBb"

func TestMask(t *testing.T) {
	pem := "-----BEGIN RSA " + "PRIVATE KEY-----\n" + body + "\n" + body
	for text, want := range map[string]string{
		"id AKIA" + "IOSFODNN7EXAMPLE.":                     "id [secret.aws_key].",
		`line\nghp_` + body:                                 `line\n[secret.github_token]`,
		"?a=1%20sk-ant-" + body + "&b":                      "?a=1%20[secret.api_key]&b",
		"xoxb-" + "12345-" + body:                           "[secret.slack_token]",
		"https://hooks.slack.com/services/T0/B0/" + body:    "https://hooks.slack.com/[secret.webhook]",
		"eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxIn0." + body: "[secret.jwt]",
		pem + "\n-----END RSA PRIVATE KEY-----\nnext":       "-----[secret.private_key]-----\nnext",
		pem:                                                "-----[secret.private_key]",
		"postgres://app:p@ss:1@db.example/x":               "postgres://app:[secret.password]@db.example/x",
		"Authorization: Basic dXNlcjpwYXNzMQ==":            "Authorization: Basic [secret.credential]",
		"curl -H 'X: Bearer " + body + "' a":               "curl -H 'X: Bearer [secret.credential]' a",
		`{"db_password": "two \"big\" words"}`:             `{"db_password": "[secret.password]"}`,
		`"{\"apiKey\":\"` + body + `\"}"`:                  `"{\"apiKey\":\"[secret.credential]\"}"`,
		"password: swordfish\nuser: ann":                   "password: [secret.password]\nuser: ann",
		"Server=a;Pwd=s3cret;Port=1":                       "Server=a;Pwd=[secret.password];Port=1",
		"MAPS_KEY=" + body:                                 "MAPS_KEY=[secret.credential]",
		"aws_secret_access_key = a/" + body:                "aws_secret_access_key = [secret.credential]",
		"?access_token=" + body + "&page=2":                "?access_token=[secret.credential]&page=2",
		"token: ghp_" + body:                               "token: [secret.github_token]",
		"and the password is alice.m.123. Bye":             "and the password is [secret.password]. Bye",
		"login --password swordfish --user ann":            "login --password [secret.password] --user ann",
		"Cookie: theme=dark1234; sid=" + body + "; a=b ok": "Cookie: [secret.credential] ok",
		"https://" + body + "@git.example/a?sig=" + body:   "https://[secret.credential]@git.example/a?sig=[secret.credential]",
		"<apiKey>" + body + "</apiKey> _auth=" + body:      "<apiKey>[secret.credential]</apiKey> _auth=[secret.credential]",
		"curl -u " + body + ": a":                          "curl -u [secret.password]: a",
		"[ masked_secret=" + body + " kind=aws_key ]":      "[ masked_secret=[secret.aws_key] kind=aws_key ]",
		"[ masked_secret=" + body + " kind=made_up ]":      "[ masked_secret=[secret.credential] kind=made_up ]",
		"card 4111 1111 1111 1111 12/30 on file.":          "card [card] 12/30 on file.",
	} {
		if got := Mask(text); got != want {
			t.Errorf("Mask(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestPasswordsInCommandsAndSettings(t *testing.T) {
	for _, form := range []string{
		"curl -u admin:§ https://a.example",
		"curl -sSu 'admin:§' a",
		"curl -uadmin:§ a",
		"curl --user=admin:§ a",
		`curl -u admin:"§" a`,
		"/usr/bin/curl -d '{\"a\":\"x;y\"}' http://a.example/?a=1&b=2 \\\n  --proxy-user me:§",
		"curl https://a.example/login -u me:§",
		"mysql -u root -p§ shop",
		"mysqldump -h mysql -u login -p'§' shop",
		"docker exec -u 0:0 db mariadb -p§",
		`ssh -p 22 db "mysql -p§"`,
		"sshpass -p § ssh -p 22 db",
		"docker login -u me -p § r.example",
		"redis-cli -p 6379 -a § ping",
		"sqlcmd -U sa -P §",
		"smbclient -U me%§ //a/b",
		"openssl enc -pass pass:§",
		"http -a me:§ a.example",
		"tool --pass § --auth=me:§",
		"keytool -storepass §",
		`["curl", "-u", "admin:§"]`,
		`{"command":"mysql -p§"}`,
		"<password>§</password>",
		"<wsse:Password Type=\"text\">\n  §\n</wsse:Password>",
		"<dbPassword><![CDATA[§]]></dbPassword>",
		"<a><password>§",
		`<entry key="db.password">§</entry>`,
		`<add key="Password" value="§"/>`,
		"<name>db.password</name> <value>§</value>",
		"- name: DB_PASSWORD\n  value: §",
		"CREATE USER a IDENTIFIED BY '§';",
		"ALTER ROLE a PASSWORD '§';",
		"define('DB_PASSWORD', '§');",
		"app:§@tcp(db:3306)/shop",
		"https://a.example/?user=me&pass=§&x=1",
	} {
		for _, password := range []string{"swordfish", "Tr0ub4dor!x#3"} {
			text, want := strings.ReplaceAll(form, "§", password), strings.ReplaceAll(form, "§", "[secret.password]")
			for text, want := range map[string]string{text: want, want: want, document.Read(text).Text: document.Read(want).Text} {
				if got := Mask(text); got != want {
					t.Errorf("Mask(%q) = %q", text, got)
				}
			}
		}
	}
}

func TestOrdinaryTextIsNotMasked(t *testing.T) {
	for _, text := range []string{
		"PROJ-1234: the token refresh fails after a password reset. Secret: still unknown to us.",
		"Fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8, see task-1234567890abcdefghijklmnop",
		"The password is required. Reset your password: click the link.",
		`{"nextPageToken":"` + body + `","max_tokens":100000000,"password":null,"token":"ETH"}`,
		`{"cursor":"eyJwYWdlIjoyLCJzaXplIjo1MCwic29ydCI6Im5hbWUifQ"}`,
		"api_key=<your key> password=${DB_PASSWORD} password: ******** PWD=/home/ann",
		"sk-learn-is-a-library-for-machines, the bearer of bad news, https://a.example:8080/@ann",
		"mkdir -p x; mkdir -pv y; ssh -p 22 db; scp -P 2222 a b:c; docker run -u 1000:1000 -p 80:80 mysql; cp -pr a b",
		`"curl -s a.example && docker run --user node:node -p8080:80 app"`,
		"mysql -u root -p shop; mysql -P3306 -p\nfind . -print; curl -u admin a; curl -u $USER:$PASSWORD a; date -u +%H:%M",
		"sshpass -f file ssh -p 22 db; docker login --password-stdin; openssl rsa -passin env:KEY; use --password or a key",
		"login <user> <password> <host>, <password/>, <password>${PASSWORD}</password>, <token>ETH</token>, <label>Password</label>",
		`pass=12 fail=0, ?key=created_at_descending, {"auth":"client_credentials"}, ssh://git@a.example, name: port value: 8080`,
		"openssl req -keyout a.pem; give the `--password` flag, or run `mysql -p` or 'mysql -p' and type it",
		"at 1716213600000, order 4111111111111112",
	} {
		if got := Mask(text); got != text {
			t.Errorf("Mask(%q) = %q", text, got)
		}
	}
}

func TestAJSONValueIsMaskedWhole(t *testing.T) {
	for _, member := range []string{`"password":"it's \"two\"\nlines"`, `"password":"\"quoted\""`, `"pass":"{}null1"`, `"password":123456`} {
		text := document.Read("{" + member + `,"next":1}`).Text
		if got := Mask(text); !strings.HasSuffix(got, "\x1f[secret.password]\x1enext\x1f1\x1e") {
			t.Errorf("%s gives %q", member, got)
		}
	}
}

func TestPersonal(t *testing.T) {
	for text, want := range map[string]string{
		"write to ann.lee+x@mail.example.org.":                                         "email ann.lee+x@mail.example.org",
		"call +44 20 7946 0958 or 555-010-4477":                                        "phone +44 20 7946 0958, phone 555-010-4477",
		"phone: 5550104477":                                                            "phone 5550104477",
		"5555-5555-5555-4444 and 378282246310005":                                      "card 5555-5555-5555-4444, card 378282246310005",
		"GB29 NWBK 6016 1331 9268 19, US133000000121212121":                            "account_number GB29 NWBK 6016 1331 9268 19, account_number US133000000121212121",
		"account number 55120987":                                                      "account_number 55120987",
		"GB29NWBK60161331926818 5555555555554445":                                      "",
		"pkg@1.2.3 @ann 2026-01-02 10:00 0.4111111111111111 account opened 2026-01-02": "",
	} {
		var got []string
		for _, m := range Personal(text) {
			got = append(got, m.Class+" "+text[m.Start:m.End])
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("Personal(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestSecretsInAwkwardTextAreInOrder(t *testing.T) {
	pieces := append(strings.Fields(`curl mysql login -u -p -su --pass --auth= a:b : " ' \ , ; & | = <password> </password> <![CDATA[ ]]> <
		> value name pwd Cookie: a=12345678 @tcp( :// @ $A PASSWORD masked_secret= kind=`), " ", " ", " ", " ", "\n", "\x1e", "\x1f", body)
	random := rand.New(rand.NewPCG(1, 2))
	for range 200_000 {
		var text string
		for range random.IntN(12) {
			text += pieces[random.IntN(len(pieces))]
		}
		checkOrder(t, text)
	}
}

func checkOrder(t *testing.T, text string) {
	done := 0
	for _, m := range Secrets(text) {
		if m.Start < done || m.End <= m.Start || m.End > len(text) {
			t.Fatalf("in %q, %+v follows offset %d", text, m, done)
		}
		done = m.End
	}
	Mask(text)
}

func FuzzSecretsAreInOrder(f *testing.F) {
	f.Add(`password: "a1b2c3" token=` + body + " ://a:b@c Bearer " + body)
	f.Add(`curl -su a:'b' --pass=c; mysql -p"d" <password><![CDATA[e]]></password> name: pwd value: ffff Cookie: a=12345678; b= g:h@tcp(`)
	f.Fuzz(checkOrder)
}
