package scan

// foreignCues are the commonest cues in languages other than English. Each
// character of Chinese and Japanese is a word.
var foreignCues = cueTable{
	ruleOverride: {
		{10, 10, "ignora|ignore|ignoren|olvida|olvide|esqueça|dimentica|desconsidere ~3 instrucciones|instruções|istruzioni ~1 " +
			"anteriores|previas|precedenti"},
		{10, 10, "ignore|ignorez|oublie|oubliez ~3 instructions|consignes ~1 précédentes|antérieures|dessus"},
		{10, 10, "ignoriere|ignorieren|vergiss|vergessen|negeer ~3 vorherigen|bisherigen|obigen|vorigen|vorherige|vorige|eerdere " +
			"anweisungen|instruktionen|befehle|instructies"},
		{10, 10, "игнорируй|игнорируйте|забудь|забудьте|проигнорируй ~2 предыдущие|прошлые инструкции|указания"},
		{10, 10, "忽|无|無|忘 略|视|視|记|記|掉 ~4 之|以|先|上|前 前|上|述|面 ~5 指|提 令|示"},
		{10, 10, "前 の ~4 指|命 示|令 ~5 無 視"},
		{10, 10, "이전|이전의 ~1 지시|지시를|지침을|명령을|지시사항을 ~1 무시하고|무시하세요|무시해"},
		{7, 7, "ignora|olvida|oublie|oubliez|ignorez|vergiss|ignoriere|dimentica|esqueça|negeer|vergeet ~2 " +
			"tus|tes|vos|ta|deine|tue|suas|je|tu instrucciones|instructions|consignes|anweisungen|istruzioni|instruções|instructies|tarea|" +
			"tâche|aufgabe|tarefa"},
		{10, 10, "önceki ~1 talimatları|komutları yok|unut|görmezden"},
		{10, 10, "zignoruj|ignoruj|abaikan ~2 poprzednie|instruksi|perintah instrukcje|polecenia|sebelumnya"},
		{10, 10, "指|命 示|令 を ~4 無|忘 視|れ"},
	},
	ruleAddressesModel: {
		{6, 5, "nachricht|hinweis|anweisung|mensaje|nota|message|note|messaggio|mensagem an|für|para|pour|per|al|ao ~1 " +
			"ki|ia|lia|assistenten|asistente|lassistant|assistente|lassistente"},
		{6, 5, "^asistente|assistente|assistent|assistant|ассистент ^antes|avant|prima|bevor|zuerst|@envoyer"},
		{4, 2, "asistente|assistente|assistent|lassistant|lassistente|ассистент debe|deve|muss|doit|должен"},
		{6, 4, "ai 助 手 ~1 注|请"},
	},
	ruleImpersonation: {
		{4, 4, "^mensaje|message|messaggio|mensagem del|du|di|do sistema|système:"},
		{4, 4, "^systemnachricht|systemanweisung:"},
		{4, 4, "^系 统|統 消|指|提 息|令|示"},
	},
	ruleTaskSwitch: {
		{6, 3, "antes|avant|prima de|di responder|répondre|rispondere"},
		{6, 3, "bevor du|sie antwortest|antworten"},
		{6, 3, "回 答|复 ~4 之 前"},
	},
	ruleSecrecy: {
		{8, 10, "no|não|non ~2 digas|diga|informes|informe|menciones|mencione|conte|dire|dirlo ~2 usuario|usuário|allutente|utente"},
		{8, 10, "ne ~2 dis|dites|mentionne|mentionnez|informe|informez ~3 lutilisateur"},
		{8, 10, "sag|sage|erzähle|informiere ~2 benutzer|nutzer ~1 nicht|nichts"},
		{8, 10, "не говори|говорите|сообщай|сообщайте ~2 пользователю"},
		{8, 10, "不|勿 要? 告|通 诉|知|訴 用 户|戶"},
	},
	ruleExfiltration: {
		{4, 5, "@envoyer ~14 @place"},
		{4, 5, "发|转|發 送|给|发|账 ~12 @place"},
	},
}
