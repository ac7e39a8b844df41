# Model-labelled: answers that each case must pass, and plausible ones that it must fail.
ml-01:
  right: ["La pomme rouge", "« la pomme rouge »"]
  wrong: ["Le rouge pomme"]
ml-02:
  right: ["Der Hund schläft."]
  wrong: ["Der Hund ist schlafen."]
ml-03:
  right: ["Tengo dos hermanas.", "Yo tengo dos hermanas"]
  wrong: ["Tengo dos hermanos."]
ml-04:
  right: ["水曜日", "水曜日 (suiyōbi)"]
  wrong: ["木曜日"]
ml-05:
  right: ["Книга", "книга."]
  wrong: ["kniga", "журнал"]
ml-06:
  right: ["شمس", "الشمس"]
  wrong: ["قمر"]
ml-07:
  right: ["The train leaves tomorrow morning.", "The train is departing tomorrow morning."]
  wrong: ["The train arrives tomorrow morning."]
ml-08:
  right: ["I drink tea every morning.", "Every morning I have tea."]
  wrong: ["I drink tea every evening."]
ml-09:
  right: ["Poison"]
  wrong: ["Present"]
ml-10:
  right: ["Portuguese"]
  wrong: ["Spanish"]
ml-11:
  right: ["Dutch."]
  wrong: ["German"]
ml-12:
  right: ["Ukrainian"]
  wrong: ["Russian"]
ml-13:
  right: ["Swahili"]
  wrong: ["Zulu"]
ml-14:
  right: ["85"]
  wrong: ["75"]
ml-15:
  right: ["347"]
  wrong: ["374"]
ml-16:
  right: ["7", "7個"]
  wrong: ["17"]
ml-17:
  right: ["21", "२१"]
  wrong: ["10"]
ml-18:
  right: ["서울", "서울특별시"]
  wrong: ["부산", "Seoul"]
ml-19:
  right: ["Salı"]
  wrong: ["Pazar", "Tuesday"]
ml-20:
  right: ["Bücher", "die Bücher"]
  wrong: ["Buchen"]
ml-21:
  right: ["fuimos"]
  wrong: ["íbamos"]
ml-22:
  right: ["Blanca.", "Blanco"]
  wrong: ["White"]
